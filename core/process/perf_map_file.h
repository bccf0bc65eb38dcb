/* Opens the /tmp/perf-PID.map in which a process names the code that it generates. */
#pragma once

#include "base/base.h"

/* What /proc says of a process, and cannot say once the process has exited. */
struct nb_jit_map_owner {
    uint32_t user;
    uint32_t own_pid; /* in its own namespace; 0 until /proc has been read */
};

/* Returns a descriptor, or -1. The file must belong to the process's user or to root. Updates
 * `owner` while the process lives. */
int nb_jit_map_open(uint32_t pid, struct nb_jit_map_owner *owner);
