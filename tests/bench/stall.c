/* stall SECONDS FRAMES FRAME_BYTES
 * Spins on the clock at the bottom of a recursion, and prints the nanoseconds that it was kept from
 * doing so: all that an interrupt costs the program that it lands in. */
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LEAST_GAP_NS 500
#define LONGEST_GAP_NS 200000 /* beyond it, the CPU went to something else */

static uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static uint64_t spin(uint64_t span_ns)
{
    uint64_t lost_ns = 0;
    for (uint64_t last_ns = now_ns(), end_ns = last_ns + span_ns; last_ns < end_ns;) {
        uint64_t gap_ns = now_ns() - last_ns;
        lost_ns += gap_ns > LEAST_GAP_NS && gap_ns < LONGEST_GAP_NS ? gap_ns : 0;
        last_ns += gap_ns;
    }
    return lost_ns;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) uint64_t descend(uint64_t span_ns, long frames, size_t size)
{
    volatile char *room = memset(alloca(size), 0, size);
    uint64_t lost_ns = frames > 1 ? descend(span_ns, frames - 1, size) : spin(span_ns);
    return lost_ns + (uint64_t)room[0];
}

int main(int argc, char *argv[])
{
    if (argc != 4)
        return 2;
    uint64_t lost_ns = descend((uint64_t)(strtod(argv[1], NULL) * 1e9), strtol(argv[2], NULL, 10),
                               strtoul(argv[3], NULL, 10));
    printf("lost %llu ns\n", (unsigned long long)lost_ns);
    return 0;
}
