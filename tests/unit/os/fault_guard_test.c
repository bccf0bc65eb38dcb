#include "os/fault_guard.h"
#include "os/thread.h"
#include "unit.h"

#include <sys/resource.h>
#include <sys/wait.h>

/* NOLINTNEXTLINE(misc-no-recursion) */
static void overflow(void *is_endless)
{
    volatile char frame[512] = "";
    if (is_endless)
        overflow(is_endless);
    frame[1] = frame[0];
}

static void write_wildly(void *read_only)
{
    *(volatile char *)read_only = 1;
}

static void receive_signal(void *context)
{
    (void)context;
    raise(SIGSEGV);
}

static void *guard_call(void *call)
{
    static struct nb_fault_guard guard;
    static const char constant[] = "";
    nb_fault_guard_init(&guard);
    _exit(nb_fault_guard_run(&guard, *(void (**)(void *))call, (void *)constant) ? 1 : 0);
}

/* The status of a process that makes the call under the guard. It exits with 0 if the call is cut
 * short. */
static int status_after(void (*call)(void *))
{
    int status;
    struct nb_thread thread;
    const pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        if (nb_thread_init(&thread, 256 * NB_KIB) &&
            nb_thread_start(&thread, guard_call, (void *)&call))
            nb_thread_join(&thread);
        _exit(2);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

TEST(an_overflow_of_the_stack_is_survived_and_any_other_fault_ends_the_process)
{
    assert_int_equal(status_after(overflow), 0);
    assert_int_equal(status_after(write_wildly), -SIGSEGV);
    assert_int_equal(status_after(receive_signal), -SIGSEGV);
}

RUN(T(an_overflow_of_the_stack_is_survived_and_any_other_fault_ends_the_process))
