/* shapes NAME [ARGUMENT...]: runs one kind of stack that an unwinder can get wrong. */
#include "burn.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MS 400

static char **arguments;
static long leaf_ms = MS;

KEEP static void leaf(void)
{
    burn(leaf_ms);
}

KEEP static void system_calls(void)
{
    static char buffer[1 << 20];
    int fd = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    FOR_MS(MS)
    {
        if (read(fd, buffer, sizeof(buffer)) < 0)
            abort();
    }
}

static volatile sig_atomic_t handled;

KEEP static void handler(int number)
{
    leaf(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it only reads a clock */
    handled = number;
}

KEEP static void interrupted(void)
{
    signal(SIGALRM, handler);
    ualarm(20000, 0);
    while (!handled)
        continue;
}

KEEP static void descend(long depth, long frame_size)
{
    volatile char *frame = __builtin_alloca((size_t)frame_size);
    frame[0] = 0;
    if (depth > 1)
        descend(depth - 1, frame_size);
    else
        leaf();
}

KEEP static void recursion(void)
{
    descend(number(arguments[0]), number(arguments[1]));
}

/* The recursion, in children that live too briefly for their own stacks' ends to be learnt. */
KEEP static void brood(void)
{
    leaf_ms = 10;
    for (int i = 0; i < 100; i++) {
        if (fork() == 0) {
            recursion();
            _exit(0);
        }
        wait(NULL);
    }
}

/* Alignment beside alloca makes gcc describe the frame with expressions. */
KEEP static void realigned(void)
{
    _Alignas(64) volatile char aligned[64] = {0};
    volatile char *variable = __builtin_alloca(16 + (size_t)handled);
    leaf();
    variable[0] = aligned[0];
}

KEEP static void clock_reads(void)
{
    struct timespec now;
    FOR_MS(MS)
    {
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

/* The call is its last instruction, so the return address lies in the next function. */
KEEP static _Noreturn void never_returns(void)
{
    leaf();
    _exit(0);
}

KEEP static void last_call(void)
{
    never_returns();
}

KEEP static void *thread_main(void *name)
{
    prctl(PR_SET_NAME, name);
    leaf();
    return NULL;
}

/* One thread for each name. They outlive the first. */
KEEP static void threads(void)
{
    pthread_t thread;
    for (char **name = arguments; *name; name++)
        pthread_create(&thread, NULL, thread_main, *name);
    pthread_exit(NULL);
}

KEEP static void jit(void)
{
    /* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof(code));
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    FOR_MS(MS)
    {
        ((void (*)(long))page)(1000000);
    }
}

/* Maps code faster than anything can follow, and then works. */
KEEP static void map_storm(void)
{
    for (int i = 0; i < 100000; i++)
        munmap(mmap(NULL, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    leaf();
}

/* Leaves far more mappings behind than any table holds, and then maps the one that it runs. */
KEEP static void churn(void)
{
    const size_t pages = 8000;
    char *area = mmap(NULL, pages * 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < pages; i++) {
        mprotect(area + i * 8192, 4096, PROT_EXEC);
        mprotect(area + i * 8192, 4096, PROT_NONE);
        if (i % 50 == 0)
            usleep(4000);
    }
    jit();
}

#define SHAPE(function)                                                                            \
    {                                                                                              \
#function, function                                                                        \
    }

int main(int argc, char *argv[])
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {SHAPE(system_calls), SHAPE(interrupted), SHAPE(recursion), SHAPE(realigned),
                  SHAPE(clock_reads),  SHAPE(last_call),   SHAPE(threads),   SHAPE(jit),
                  SHAPE(map_storm),    SHAPE(churn),       SHAPE(brood)};
    arguments = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof(shapes) / sizeof(*shapes); i++) {
        if (strcmp(argv[1], shapes[i].name) == 0) {
            shapes[i].run();
            return 0;
        }
    }
    return 2;
}
