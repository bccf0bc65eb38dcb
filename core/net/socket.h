/* Non-blocking TCP sockets, and their cost in bytes on the wire. Nothing in net/ waits: a step that
 * cannot go on returns NB_PENDING, and the caller polls for what an nb_await describes. */
#pragma once

#include "base/error.h"

#include <netdb.h>

enum nb_progress {
    NB_PENDING,
    NB_DONE,
    NB_FAILED,
};

/* When to step a pending operation again: once `fd` has any of poll's `events`, or at `due_ns`. */
struct nb_await {
    int fd; /* -1 for none */
    short events;
    uint64_t due_ns;
};

/* Starts to connect if `*fd` is -1, and otherwise checks the progress. Sets errno on failure. */
enum nb_progress nb_socket_connect(const struct addrinfo *address, int *fd);

/* Each returns the number of bytes moved, 0 if it would have to wait, or -1 if disconnected. */
ssize_t nb_socket_send(int fd, const uint8_t *bytes, size_t size);
ssize_t nb_socket_receive(int fd, uint8_t *bytes, size_t capacity);

/* Returns the bytes sent and received so far, with IP and TCP headers and retransmissions. */
uint64_t nb_socket_wire_bytes(int fd);

bool nb_socket_has_unacknowledged_bytes(int fd);

/* Closes the socket, and discards unacknowledged data. Returns its total bytes on the wire. */
uint64_t nb_socket_close(int *fd);
