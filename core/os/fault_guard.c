#include "os/fault_guard.h"

#include <sys/syscall.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id /* glibc before 2.41 */
#define sigev_notify_thread_id _sigev_un._tid
#endif

#define TICK_SIGNAL SIGVTALRM
#define TICK_NS (50 * NB_NS_PER_MS)

/* A signal handler has no other way to its thread's state. */
static _Thread_local struct nb_fault_guard *current;

static void on_fault(int number)
{
    if (current && current->running)
        nb_fault_guard_abandon(current);
    signal(number, SIG_DFL); /* not ours: returning repeats the fault, and it takes its course */
}

/* The timer runs all the time, which spares two system calls for each guarded call. */
static void on_tick(int number)
{
    (void)number;
    if (current && current->running && current->ticks++ > 0)
        nb_fault_guard_abandon(current);
}

static void handle(int number, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler,
                               .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigaction(number, &action, NULL);
    sigaddset(&action.sa_mask, number);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

void nb_fault_guard_init(struct nb_fault_guard *guard)
{
    guard->running = false;
    current = guard;
    stack_t stack = {.ss_sp = guard->signal_stack, .ss_size = sizeof(guard->signal_stack)};
    sigaltstack(&stack, &guard->old_signal_stack);
    handle(SIGSEGV, on_fault);
    handle(TICK_SIGNAL, on_tick);

    /* A kernel without POSIX timers still gets the stack guarded. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TICK_SIGNAL};
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
    struct itimerspec period = {.it_interval.tv_nsec = TICK_NS, .it_value.tv_nsec = TICK_NS};
    guard->has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &guard->timer) == 0;
    if (guard->has_timer)
        timer_settime(guard->timer, 0, &period, NULL);
}

void nb_fault_guard_deinit(struct nb_fault_guard *guard)
{
    if (guard->has_timer)
        timer_delete(guard->timer);
    sigaltstack(&guard->old_signal_stack, NULL);
    current = NULL;
}

bool nb_fault_guard_run(struct nb_fault_guard *guard, void (*call)(void *), void *context)
{
    if (sigsetjmp(guard->escape, 0))
        return false;
    guard->ticks = 0;
    guard->running = true;
    call(context);
    guard->running = false;
    return true;
}

void nb_fault_guard_abandon(struct nb_fault_guard *guard)
{
    guard->running = false;
    siglongjmp(guard->escape, 1);
}
