/* Allocates in known ways. Each function's name says what it leaves in use. */
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MIB ((size_t)1 << 20)

static void *volatile seen;
static volatile size_t too_much = SIZE_MAX / 2;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): leaking is the point */

APART void leaks(size_t size)
{
    seen = malloc(size);
}

APART void frees_all(size_t size)
{
    seen = malloc(size);
    free(seen);
}

/* 2,000 bytes are leaked in each round, and 6,000 are freed. */
static void mixed(long rounds)
{
    for (long round = 0; round < rounds; round++) {
        leaks(2000);
        frees_all(1000 + round % 2 * 10000);
        if (round % 32 == 0)
            usleep(1000);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function */
#define KEEPS(name, expression)                                                                    \
    APART void *name(void)                                                                         \
    {                                                                                              \
        usleep(2000);                                                                              \
        return seen = (expression);                                                                \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static void *by_posix_memalign(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) == 0 ? block : NULL;
}

KEEPS(calloc_1, calloc(1024, 1024))
KEEPS(outgrown_0, malloc(MIB))
KEEPS(realloc_2, realloc(outgrown_0(), 2 * MIB))
KEEPS(aligned_3, aligned_alloc(64, 3 * MIB))
KEEPS(posix_4, by_posix_memalign(4 * MIB))
KEEPS(memalign_5, memalign(64, 5 * MIB))
KEEPS(from_null_6, realloc(NULL, 6 * MIB))
KEEPS(not_grown_7, malloc(7 * MIB))
KEEPS(inherited_8, malloc(8 * MIB))
KEEPS(in_child_9, malloc(9 * MIB))
KEEPS(before_exec_0, malloc(10 * MIB))

/* On many ARM CPUs the kernel cannot copy a page of a child's stack until the child has touched it.
 * The outer frames lie just below the environment. */
static pid_t fork_and_touch_stack(void)
{
    pid_t pid = fork();
    seen = environ[0];
    return pid;
}

static void family(void)
{
    calloc_1(), realloc_2(), aligned_3();
    seen = realloc(not_grown_7(), too_much);
    void *inherited = inherited_8();
    if (fork_and_touch_stack() == 0) {
        free(inherited);
        in_child_9();
        _exit(0);
    }
    wait(NULL);
    if (fork_and_touch_stack() == 0) {
        before_exec_0();
        execlp("true", "true", NULL);
        _exit(1);
    }
    wait(NULL);
    posix_4(), memalign_5(), from_null_6();
}

APART void asks(long times)
{
    for (long i = 0; i < times; i++)
        getppid();
}

static void churn(long times)
{
    for (long i = 0; i < times; i++)
        frees_all(64);
}

static void huge(long times)
{
    leaks(20 * MIB);
    for (long i = 0; i < times; i++)
        frees_all(256 * MIB);
}

APART void bursts(long times)
{
    for (long i = 0; i < times; i++)
        seen = malloc(MIB);
}

/* The last block follows the burst at once. */
static void burst(long times)
{
    bursts(times);
    leaks(3 * MIB);
}

/* family | mixed ROUNDS [MILLISECONDS to rest before and after] | churn TIMES | huge TIMES |
 * burst TIMES | asks TIMES */
int main(int argc, char *argv[])
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    useconds_t rest_us = argc > 3 ? 1000 * (useconds_t)strtol(argv[3], NULL, 10) : 0;
    usleep(rest_us);
    if (strcmp(argv[1], "family") == 0)
        family();
    else if (strcmp(argv[1], "mixed") == 0)
        mixed(count);
    else if (strcmp(argv[1], "churn") == 0)
        churn(count);
    else if (strcmp(argv[1], "huge") == 0)
        huge(count);
    else if (strcmp(argv[1], "burst") == 0)
        burst(count);
    else
        asks(count);
    usleep(rest_us);
    return 0;
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */
