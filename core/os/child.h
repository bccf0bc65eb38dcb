/* The profiled command. It is forked first and held, so that it can be watched from its exec on. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct nb_child {
    pid_t pid; /* 0 once reaped */
    int link;  /* a byte sent releases it; a failed exec sends errno back */
    const char *name;
    int status; /* as a shell reports it: 128 + N for signal N, 127 or 126 if it could not start */
};

/* Where its streams differ from ours. */
struct nb_child_streams {
    bool stdout_to_stderr; /* so what it writes there goes to stderr */
    int terminal_fd;       /* unless -1, it leaves the terminal, and writes here instead */
};

NB_MUST_CHECK bool nb_child_init(struct nb_child *child, char *const argv[],
                                 struct nb_child_streams streams, struct nb_error *error);

/* Ends a child that is still held or running. */
void nb_child_deinit(struct nb_child *child);

/* Returns once the exec has happened, or failed. */
NB_MUST_CHECK bool nb_child_release(struct nb_child *child, struct nb_error *error);

/* Waits until the child exits, and kills it at `deadline_ns`. `exit_fd` is its nb_exit_fd. */
void nb_child_reap(struct nb_child *child, int exit_fd, uint64_t deadline_ns);

/* A descriptor that becomes readable when the process exits; -1 and errno on failure. */
int nb_exit_fd(uint32_t pid);
