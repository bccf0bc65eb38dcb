/* Blocks in known ways, and prints the microseconds that it spent in each function. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static long step_us;

static long now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void pass(int from, int to)
{
    char byte = 0;
    if ((to >= 0 && write(to, &byte, 1) != 1) || (from >= 0 && read(from, &byte, 1) != 1))
        _exit(1);
}

APART void sleeping(void)
{
    for (int i = 0; i < 10; i++)
        usleep((useconds_t)step_us / 10);
}

APART void locking(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

APART void piping(void)
{
    pass(back[0], -1);
}

APART void working(void)
{
    for (long end = now_us() + step_us; now_us() < end;)
        continue;
}

APART void storming(void)
{
    for (long end = now_us() + step_us / 20; now_us() < end;)
        pass(back[0], there[1]);
}

APART void dozing(void)
{
    usleep((useconds_t)step_us / 20);
}

static void *partner(void *unused)
{
    pthread_mutex_lock(&mutex);
    pass(-1, back[1]);
    usleep((useconds_t)step_us * 2);
    pthread_mutex_unlock(&mutex);
    usleep((useconds_t)step_us * 3);
    for (;;)
        pass(there[0], back[1]);
    return unused;
}

static void timed(const char *name, void (*function)(void))
{
    long start = now_us();
    function();
    printf("%s %ld\n", name, now_us() - start);
}

/* MILLISECONDS [storm] */
int main(int argc, char *argv[])
{
    pthread_t thread;
    long start = now_us();
    step_us = 1000 * strtol(argv[1], NULL, 10);
    if (pipe(there) != 0 || pipe(back) != 0 || pthread_create(&thread, NULL, partner, NULL) != 0)
        return 1;
    pthread_setname_np(thread, "partner");
    pass(back[0], -1);
    timed("locking", locking);
    timed("piping", piping);
    for (int round = 0; argc > 2 && round < 20; round++) {
        timed("storming", storming);
        timed("dozing", dozing);
    }
    timed("working", working);
    timed("sleeping", sleeping);
    printf("main %ld\n", now_us() - start);
    return 0;
}
