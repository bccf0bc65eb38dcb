/* Opens a process's perf map: the file in which a JIT names the code that it generates. */
#pragma once

#include "base/base.h"

/* Opens /tmp/perf-PID.map as the process sees it, or returns -1. Anyone can write in /tmp, so the
 * file must not be a symbolic link, and must belong to the process's user or to root. */
int nb_jit_map_open(uint32_t pid);
