/* Opening the file in which a process names the code that it generates. */
#pragma once

#include "base/base.h"

/* /tmp/perf-PID.map, as the process sees it; or -1. Anyone can write in /tmp, so the file must be
 * no link, and belong to the process's user or to root. */
int nb_jit_map_open(uint32_t pid);
