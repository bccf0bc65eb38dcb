/* The profiled command. It is forked and then held, so that profiling can start before its exec. */
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct nb_child {
    pid_t pid;     /* 0 once reaped */
    int socket_fd; /* a byte sent here releases the child; a failed exec sends errno back */
    const char *name;
    int status; /* as a shell reports it: 128 + N for signal N, 127 or 126 if it could not start */
};

/* How the child's standard streams differ from ours. */
struct nb_child_streams {
    bool stdout_to_stderr;
    int terminal_fd; /* unless -1, the child leaves the terminal and writes here instead */
};

NB_MUST_CHECK bool nb_child_init(struct nb_child *child, char *const argv[],
                                 struct nb_child_streams streams, struct nb_error *error);

/* Kills a child that is still held or running. */
void nb_child_deinit(struct nb_child *child);

/* Lets the child exec, and returns once the exec has succeeded or failed. */
NB_MUST_CHECK bool nb_child_release(struct nb_child *child, struct nb_error *error);

/* Sets the child's status. Unless it `has_exited`, kills it first. */
void nb_child_reap(struct nb_child *child, bool has_exited);
