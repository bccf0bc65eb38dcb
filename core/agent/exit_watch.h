/* Finds out when a process exits. From Linux 5.3 on, a pidfd tells poll at once. An older kernel's
 * /proc has to be read at intervals. The caller owns the struct, which owns its descriptor. */
#pragma once

#include "base/base.h"

struct nb_exit_watch {
    int fd; /* a pidfd; or the process's folder in /proc, which no later process takes over */
    bool is_pidfd;
};

/* Sets errno on failure. */
NB_MUST_CHECK bool nb_exit_watch_init(struct nb_exit_watch *watch, uint32_t pid);
void nb_exit_watch_deinit(struct nb_exit_watch *watch);

/* The caller waits until this descriptor is readable, or until that time. Either may be absent: the
 * descriptor is then -1, and the time NB_NEVER. */
int nb_exit_watch_fd(const struct nb_exit_watch *watch);
uint64_t nb_exit_watch_due_ns(const struct nb_exit_watch *watch);

/* `is_readable` is what poll has said of the descriptor. */
bool nb_exit_watch_has_exited(const struct nb_exit_watch *watch, bool is_readable);

/* Returns false if the process is still there at `deadline_ns`. */
NB_MUST_CHECK bool nb_exit_watch_await(const struct nb_exit_watch *watch, uint64_t deadline_ns);
