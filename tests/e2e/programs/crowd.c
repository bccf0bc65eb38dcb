/* Many named threads wait in step, in two functions. It prints the microseconds that all of them
 * together spent in each. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define THREAD_LIMIT 2000

static pthread_barrier_t barrier;
static useconds_t step_us;
static atomic_llong shorter_us, longer_us;

static long long now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

APART void shorter_wait(void)
{
    long long start = now_us();
    usleep(step_us);
    shorter_us += now_us() - start;
}

APART void longer_wait(void)
{
    long long start = now_us();
    usleep(3 * step_us);
    longer_us += now_us() - start;
}

APART void *member(void *unused)
{
    pthread_barrier_wait(&barrier);
    shorter_wait();
    longer_wait();
    return unused;
}

/* THREADS MILLISECONDS [held]. If they are held, the threads start on a line of input. */
int main(int argc, char *argv[])
{
    static pthread_t threads[THREAD_LIMIT];
    int count = (int)strtol(argv[1], NULL, 10);
    step_us = 1000 * (useconds_t)strtol(argv[2], NULL, 10);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)128 * 1024);
    pthread_barrier_init(&barrier, NULL, (unsigned)count + 1);
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof(name), "member-%d", i);
        if (i == THREAD_LIMIT || pthread_create(&threads[i], &attributes, member, NULL) != 0)
            return 1;
        pthread_setname_np(threads[i], name);
    }
    if (argc > 3 && getchar() == EOF)
        return 1;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("shorter_wait %lld\nlonger_wait %lld\n", (long long)shorter_us, (long long)longer_us);
    return 0;
}
