#include "os/fault_guard.h"

#include <sys/syscall.h>
#include <unistd.h>

#ifndef sigev_notify_thread_id /* glibc before 2.41 */
#define sigev_notify_thread_id _sigev_un._tid
#endif

#define TIMER_SIGNAL SIGVTALRM
#define PERIOD_NS (50 * NB_NS_PER_MS) /* of the thread's CPU time */

/* How many bytes below the guarded call an overflow can fault: our largest stack plus its gap. */
#define OVERFLOW_REACH (NB_FAULT_GUARD_GAP + 16 * NB_MIB)

/* A signal handler has no other way to find its thread's guard. */
static _Thread_local struct nb_fault_guard *current;

/* Recovers only from an overflow of the guarded call's stack. Any other SIGSEGV ends the process: a
 * fault is repeated when the handler returns, and a signal that was sent is raised again. */
static void on_fault(int number, siginfo_t *signal_info, void *context)
{
    const bool is_fault = signal_info->si_code > 0;
    (void)context;
    if (is_fault && current && current->running &&
        current->stack_top - (uintptr_t)signal_info->si_addr < OVERFLOW_REACH)
        nb_fault_guard_abandon(current);
    signal(number, SIG_DFL);
    if (!is_fault)
        raise(number);
}

/* Aborts a call at its second expiration. The timer always runs, which saves system calls. */
static void on_timer(int number, siginfo_t *signal_info, void *context)
{
    (void)number, (void)signal_info, (void)context;
    if (current && current->running && current->expirations++ > 0)
        nb_fault_guard_abandon(current);
}

static void install_handler(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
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
    install_handler(SIGSEGV, on_fault);
    install_handler(TIMER_SIGNAL, on_timer);

    /* On a kernel without POSIX timers, only the stack is guarded. */
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = TIMER_SIGNAL};
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
    struct itimerspec period = {.it_interval.tv_nsec = PERIOD_NS, .it_value.tv_nsec = PERIOD_NS};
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
    guard->expirations = 0;
    guard->stack_top = (uintptr_t)__builtin_frame_address(0);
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
