/* Non-blocking TCP, with every wait bounded. Failures set errno. */
#pragma once

#include "base/error.h"

struct nb_wait {
    uint64_t deadline_ns; /* then ETIMEDOUT */
    int cancel_fd;        /* ECANCELED once it is readable; -1 for none */
};

/* The error for a wait that was cancelled. */
#define NB_CANCELLED "the wait was cut short, to keep the local files whole; try a larger --memory"

/* Returns the poll events that are ready on `fd`, or 0. */
int nb_socket_wait(int fd, short events, const struct nb_wait *wait);

/* Tries each of the host's addresses. The error holds only the cause and the remedy. */
NB_MUST_CHECK bool nb_socket_connect(const char *host, const char *port, const struct nb_wait *wait,
                                     int *fd, struct nb_error *error);

/* A flag that one thread raises and another polls. */
int nb_flag_open(void);
void nb_flag_raise(int fd);
bool nb_flag_take(int fd);
