/* The clocks. Samples and deadlines use the steady clock, and outputs convert to wall time. */
#pragma once

#include "base/base.h"

#include <time.h>

/* This clock never jumps, and counts through a suspend. The sampler has perf use it too. */
#define NB_STEADY_CLOCK CLOCK_BOOTTIME

#define NB_NEVER UINT64_MAX

uint64_t nb_clock_now_ns(void);

/* How long the system has been suspended since it booted. */
uint64_t nb_clock_slept_ns(void);

/* The CPU time that this process has used, in all its threads. */
uint64_t nb_clock_cpu_ns(void);

/* Converts a steady time to Unix time, by the wall clock's present setting. */
uint64_t nb_clock_to_wall_ns(uint64_t steady_ns);

/* False while the wall clock still counts from 1970 or from a date in the system image, as it does
 * after a boot with no battery. */
bool nb_clock_is_set(void);

uint64_t nb_clock_ns_of(struct timespec time);

/* Returns the timeout that makes poll wake at `deadline_ns`, which may be NB_NEVER. */
int nb_clock_timeout_ms(uint64_t now_ns, uint64_t deadline_ns);

/* Waits until `fd` has any of poll's `events`. Returns false and sets errno at the deadline. */
NB_MUST_CHECK bool nb_wait_for_fd(int fd, short events, uint64_t deadline_ns);
