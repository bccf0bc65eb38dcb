/* Two processes take turns through pipes, working for MICROSECONDS each turn. On one CPU, every
 * turn is a context switch. Prints how long a turn took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define TURNS 400000

static long now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void take_turns(int from, int to, long work_ns)
{
    char byte;
    for (int turn = 0; turn < TURNS / 2 && read(from, &byte, 1) == 1; turn++) {
        for (long end = now_ns() + work_ns; now_ns() < end;)
            continue;
        if (write(to, &byte, 1) != 1)
            exit(1);
    }
}

int main(int argc, char *argv[])
{
    int there[2];
    int back[2];
    long work_ns = argc > 1 ? 1000 * strtol(argv[1], NULL, 10) : 0;
    long start = now_ns();
    if (pipe(there) != 0 || pipe(back) != 0 || write(there[1], "", 1) != 1)
        return 1;
    if (fork() == 0) {
        take_turns(there[0], back[1], work_ns);
        return 0;
    }
    take_turns(back[0], there[1], work_ns);
    printf("%ld ns a turn\n", (now_ns() - start) / TURNS);
    return 0;
}
