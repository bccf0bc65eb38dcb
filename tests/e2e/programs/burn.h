/* Spending a known amount of CPU time in the calling function itself. */
#pragma once

#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline, used))

static inline __attribute__((always_inline)) long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define FOR_MS(ms) for (long end = cpu_us() + (long)(ms)*1000; cpu_us() < end;)

static inline __attribute__((always_inline)) void burn(long ms)
{
    FOR_MS(ms)
    {
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("");
    }
}

static inline long number(const char *text)
{
    return strtol(text, NULL, 10);
}
