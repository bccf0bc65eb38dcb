/* Non-blocking TCP, with every wait bounded. Failures set errno. */
#pragma once

#include "base/error.h"

/* Work that cannot wait for the network, and so is done in the middle of any wait for it. */
struct nb_interlude {
    int fd; /* readable when there is some */
    void (*run)(struct nb_interlude *interlude);
    uint64_t end_ns; /* no wait lasts beyond this; `run` may bring it forward */
};

struct nb_wait {
    uint64_t deadline_ns;
    struct nb_interlude *interlude;
};

struct nb_wait nb_wait_from_now(uint32_t timeout_ms, struct nb_interlude *interlude);

/* Whether `fd` became ready for any of poll's `events`; otherwise errno is ETIMEDOUT. */
NB_MUST_CHECK bool nb_socket_wait(int fd, short events, const struct nb_wait *wait);

/* Looks up the host and tries each of its addresses. The error holds only the cause and the remedy.
 * Adds what failed attempts and the lookup cost on the wire to `*wire_bytes`. */
NB_MUST_CHECK bool nb_socket_connect(const char *host, const char *port, const struct nb_wait *wait,
                                     int *fd, uint64_t *wire_bytes, struct nb_error *error);

/* All that it has cost so far in both directions, with IP and TCP headers and retransmissions. */
uint64_t nb_socket_wire_bytes(int fd);

/* Whether some of what was sent has yet to be acknowledged. */
bool nb_socket_has_backlog(int fd);

/* Closes it, and throws away any backlog. Returns what it has cost in all. */
uint64_t nb_socket_close(int *fd);

/* A flag that one thread raises and another polls. */
int nb_flag_open(void);
void nb_flag_raise(int fd);
bool nb_flag_take(int fd);
