/* Ways to die, and to survive a signal: crashes SHAPE [FILE]
 * Each shape is a function that main calls. With a file, it first sleeps until that file is there.
 */
#include "burn.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile long bad_address = 0x10;
static _Alignas(16) char other_stack[64 * 1024];
static sigjmp_buf recovery;

KEEP static void fault(void)
{
    *(volatile int *)bad_address = 1;
}

KEEP static void segv(void)
{
    fault();
}

KEEP static void busy_then_segv(void)
{
    burn(300);
    fault();
}

KEEP static void calls_null(void)
{
    static void (*volatile callback)(void);
    callback(); /* NOLINT(clang-analyzer-core.CallAndMessage) */
    bad_address++;
}

KEEP static void aborts(void)
{
    abort();
}

KEEP static void bus(void)
{
    const volatile unsigned char *page =
        mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    bad_address = *page;
}

KEEP static void sleeps(void)
{
    pause();
}

/* ---- Overflows ---- */

KEEP static long recurse(long depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[200];
    room[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

KEEP static void overflow(void)
{
    recurse(0);
}

/* ---- Handlers ---- */

static void handle(void (*handler)(int), int flags)
{
    sigaltstack(&(stack_t){other_stack, 0, sizeof(other_stack)}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

KEEP static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

KEEP static void report_and_abort(int number)
{
    (void)number;
    usleep(150000);
    abort();
}

KEEP static void recover(int number)
{
    siglongjmp(recovery, number);
}

KEEP static void raises_again(void)
{
    handle(raise_again, 0);
    fault();
}

KEEP static void raises_at_once(void)
{
    handle(raise_again, SA_ONSTACK | SA_NODEFER);
    fault();
}

KEEP static void handler_aborts(void)
{
    handle(report_and_abort, SA_ONSTACK);
    fault();
}

KEEP static void handled_overflow(void)
{
    handle(report_and_abort, SA_ONSTACK);
    recurse(0);
}

/* The kernel finds no room for the handler's frame. */
KEEP static void unhandled_overflow(void)
{
    handle(report_and_abort, 0);
    recurse(0);
}

KEEP static void survives(void)
{
    handle(recover, 0);
    for (volatile int left = 3; left > 0; left--) {
        if (sigsetjmp(recovery, 1) == 0)
            fault();
    }
}

KEEP static void always_survives(void)
{
    handle(recover, 0);
    sigsetjmp(recovery, 1);
    usleep(1000);
    fault();
}

KEEP static void survives_then_aborts(void)
{
    survives();
    aborts();
}

KEEP static void fault_in_handler(int number)
{
    (void)number;
    bus();
}

KEEP static void survives_then_dies_in_handler(void)
{
    handle(recover, 0);
    if (sigsetjmp(recovery, 1) == 0)
        fault();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = fault_in_handler}, NULL);
    raise(SIGUSR1);
}

KEEP static void return_at_once(int number)
{
    (void)number;
}

/* The thread takes both signals with the same pc and sp. */
KEEP static void raises_two(void)
{
    signal(SIGTRAP, return_at_once);
    raise(SIGTRAP);
    raise(SIGABRT);
}

/* As the first process of a pid namespace, it survives the signal. */
KEEP static void unblocks_then_segv(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGABRT);
    sigprocmask(SIG_BLOCK, &set, NULL);
    raise(SIGABRT);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    fault();
}

/* ---- Threads ---- */

KEEP static void *in_thread(void *barrier)
{
    prctl(PR_SET_NAME, "worker");
    pthread_barrier_wait(barrier);
    fault();
    return NULL;
}

KEEP static void threads_of(unsigned count)
{
    static pthread_barrier_t barrier;
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, count);
    for (unsigned i = 0; i < count; i++)
        pthread_create(&thread, NULL, in_thread, &barrier);
    pause();
}

KEEP static void threads(void)
{
    threads_of(4);
}

KEEP static void kill_process(int number)
{
    signal(number, SIG_DFL);
    kill(getpid(), number);
    pause();
}

/* The handler's signal goes to the main thread. */
KEEP static void thread_kills_process(void)
{
    handle(kill_process, 0);
    threads_of(1);
}

static void *survive(void *unused)
{
    signal(SIGABRT, return_at_once);
    raise(SIGABRT);
    signal(SIGABRT, SIG_DFL);
    return unused;
}

KEEP static void thread_survives_kill(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, survive, NULL);
    pthread_join(thread, NULL);
    kill(getpid(), SIGABRT);
}

/* ---- Memory ---- */

static void take_mib(long count)
{
    for (; count > 0; count--) {
        char *memory =
            mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(memory, 1, 1 << 20);
    }
}

KEEP static void hogs(void)
{
    take_mib(1024);
}

KEEP static void leaks(void)
{
    for (int left = 30; left > 0; left--) {
        take_mib(1);
        usleep(50000);
    }
    usleep(1200000); /* longer than the time between two checks of a trigger */
}

KEEP static void holds(void)
{
    take_mib(20);
    pause();
}

static void *hold_later(void *unused)
{
    usleep(300000);
    holds();
    return unused;
}

KEEP static void holds_without_first_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, hold_later, NULL);
    pthread_exit(NULL);
}

#define SHAPE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int argc, char *argv[])
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {SHAPE(segv),
                  SHAPE(busy_then_segv),
                  SHAPE(aborts),
                  SHAPE(bus),
                  SHAPE(sleeps),
                  SHAPE(overflow),
                  SHAPE(raises_again),
                  SHAPE(raises_at_once),
                  SHAPE(handler_aborts),
                  SHAPE(handled_overflow),
                  SHAPE(unhandled_overflow),
                  SHAPE(survives),
                  SHAPE(survives_then_aborts),
                  SHAPE(survives_then_dies_in_handler),
                  SHAPE(raises_two),
                  SHAPE(unblocks_then_segv),
                  SHAPE(threads),
                  SHAPE(thread_kills_process),
                  SHAPE(thread_survives_kill),
                  SHAPE(hogs),
                  SHAPE(leaks),
                  SHAPE(holds),
                  SHAPE(calls_null),
                  SHAPE(always_survives),
                  SHAPE(holds_without_first_thread)};
    while (argc > 2 && access(argv[2], F_OK) != 0)
        usleep(100000);
    for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
        if (strcmp(argv[1], shapes[i].name) == 0)
            shapes[i].run();
    }
    return 0;
}
