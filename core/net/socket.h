/* Non-blocking TCP sockets, and what they cost on the wire. Nothing in this module waits: an
 * operation that cannot go on says what it is waiting for, and its owner polls for that. */
#pragma once

#include "base/error.h"

#include <netdb.h>

enum nb_progress {
    NB_PENDING,
    NB_DONE,
    NB_FAILED,
};

/* A pending operation is to be stepped again when `fd` has any of poll's `events`, or at `due_ns`.
 */
struct nb_await {
    int fd; /* -1 for none */
    short events;
    uint64_t due_ns;
};

/* Opens a socket if `*fd` is -1, and goes on connecting it. Sets errno if it fails. */
enum nb_progress nb_socket_connect(const struct addrinfo *address, int *fd);

/* Each returns the bytes moved; 0 if it would have to wait; and -1 if the connection is over. */
ssize_t nb_socket_send(int fd, const uint8_t *bytes, size_t size);
ssize_t nb_socket_receive(int fd, uint8_t *bytes, size_t capacity);

/* All that the socket has cost in both directions, with IP and TCP headers and retransmissions. */
uint64_t nb_socket_wire_bytes(int fd);

bool nb_socket_has_unacknowledged_bytes(int fd);

/* Closes the socket, and discards what has not been acknowledged. Returns its cost on the wire. */
uint64_t nb_socket_close(int *fd);
