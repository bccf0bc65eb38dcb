#include "os/clock.h"

#include <limits.h>

#define START_OF_2025_S 1735689600

uint64_t nb_clock_ns_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NB_NS_PER_S + (uint64_t)time.tv_nsec;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return nb_clock_ns_of(time);
}

uint64_t nb_clock_cpu_ns(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t nb_clock_now_ns(void)
{
    return read_clock(NB_STEADY_CLOCK);
}

/* In this order, a delay between the two readings can only make it less. */
uint64_t nb_clock_slept_ns(void)
{
    const uint64_t all_ns = nb_clock_now_ns();
    const uint64_t awake_ns = read_clock(CLOCK_MONOTONIC);
    return all_ns - NB_MIN(awake_ns, all_ns);
}

uint64_t nb_clock_to_wall_ns(uint64_t steady_ns)
{
    return read_clock(CLOCK_REALTIME) - nb_clock_now_ns() + steady_ns;
}

bool nb_clock_is_set(void)
{
    return read_clock(CLOCK_REALTIME) >= START_OF_2025_S * NB_NS_PER_S;
}

int nb_clock_timeout_ms(uint64_t now_ns, uint64_t deadline_ns)
{
    if (deadline_ns == NB_NEVER)
        return -1;
    if (deadline_ns <= now_ns)
        return 0;
    return (int)NB_MIN((deadline_ns - now_ns - 1) / NB_NS_PER_MS + 1, INT_MAX);
}
