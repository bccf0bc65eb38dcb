#include "report/reporter.h"

#include "os/clock.h"
#include "os/file.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* One signal often comes twice, as through sudo and the terminal. */
#define ECHO_NS NB_NS_PER_S

/* ---- The thread ---- */

static void end_by(struct nb_reporter *reporter, uint64_t end_ns)
{
    reporter->end_ns = end_ns;
    if (reporter->sinks.config->exports)
        nb_sender_end_by(&reporter->sinks.sender, end_ns);
}

static void attend(struct nb_interlude *interlude)
{
    struct nb_reporter *reporter = (struct nb_reporter *)interlude;
    struct nb_sinks *sinks = &reporter->sinks;
    nb_flag_take(interlude->fd);
    bool is_busy = atomic_load(&reporter->busy);
    if (is_busy && !reporter->has_begun) {
        reporter->has_begun = true;
        nb_sinks_begin(sinks, &reporter->job);
        if (sinks->job.flush == NB_FLUSH_LAST)
            end_by(reporter, nb_clock_now_ns() + sinks->config->exit_timeout_ms * NB_NS_PER_MS);
    }
    if (reporter->end_ns != NB_NEVER && atomic_load(&reporter->aborted))
        end_by(reporter, 0);

    bool hurried = atomic_load(&reporter->hurried) || nb_clock_now_ns() >= reporter->end_ns;
    if (is_busy && nb_sinks_continue(sinks, hurried)) {
        reporter->has_begun = false;
        atomic_store(&reporter->busy, false);
        nb_flag_raise(reporter->done_fd);
    }
}

/* Meanwhile the connection is kept alive. */
static void rest(struct nb_reporter *reporter, uint64_t until_ns)
{
    struct nb_sender *sender = &reporter->sinks.sender;
    bool exports = reporter->sinks.config->exports;
    struct pollfd fds[] = {
        {.fd = reporter->interlude.fd, .events = POLLIN},
        {.fd = exports ? sender->exporter.receiver.connection.fd : -1, .events = POLLIN}};
    poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), until_ns));
    if (fds[1].revents)
        nb_sender_tend(sender);
}

/* False when the run is over. */
static bool take_turn(struct nb_reporter *reporter)
{
    attend(&reporter->interlude);
    uint64_t due_ns = nb_sinks_pause(&reporter->sinks);
    uint64_t now_ns = nb_clock_now_ns();
    if (reporter->end_ns != NB_NEVER && !reporter->has_begun &&
        NB_MAX(due_ns, now_ns) >= reporter->end_ns)
        return false;
    if (due_ns <= now_ns)
        nb_sender_step(&reporter->sinks.sender);
    else
        rest(reporter,
             NB_MIN(NB_MIN(due_ns, reporter->end_ns), nb_sinks_sync_ns(&reporter->sinks)));
    return true;
}

static void *report(void *context)
{
    struct nb_reporter *reporter = context;
    setpriority(PRIO_PROCESS, 0, reporter->niceness);
    nb_fault_guard_init(&reporter->sinks.guard);
    while (take_turn(reporter))
        continue;
    nb_sinks_finish(&reporter->sinks);
    nb_fault_guard_deinit(&reporter->sinks.guard);
    atomic_store(&reporter->has_ended, true);
    nb_flag_raise(reporter->done_fd);
    return NULL;
}

/* ---- The collector's side ---- */

bool nb_reporter_init(struct nb_reporter *reporter)
{
    reporter->interlude = (struct nb_interlude){nb_flag_open(), attend, NB_NEVER};
    reporter->done_fd = nb_flag_open();
    reporter->end_ns = NB_NEVER;
    return nb_thread_init(&reporter->worker, NB_REPORTER_STACK_SIZE) &&
           reporter->interlude.fd >= 0 && reporter->done_fd >= 0;
}

void nb_reporter_deinit(struct nb_reporter *reporter)
{
    nb_close(&reporter->interlude.fd);
    nb_close(&reporter->done_fd);
    nb_thread_deinit(&reporter->worker);
}

bool nb_reporter_start(struct nb_reporter *reporter, int niceness)
{
    reporter->niceness = niceness;
    return nb_thread_start(&reporter->worker, report, reporter);
}

bool nb_reporter_is_busy(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->busy);
}

void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job)
{
    reporter->job = *job;
    atomic_store(&reporter->hurried, false);
    atomic_store(&reporter->busy, true);
    nb_flag_raise(reporter->interlude.fd);
}

void nb_reporter_hurry(struct nb_reporter *reporter)
{
    if (atomic_load(&reporter->hurried)) /* only this thread writes it */
        return;
    atomic_store(&reporter->hurried, true);
    nb_flag_raise(reporter->interlude.fd);
}

bool nb_reporter_is_late(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->hurried) && nb_reporter_is_busy(reporter);
}

void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns)
{
    while (nb_reporter_is_busy(reporter)) {
        if (nb_file_wait(reporter->done_fd, POLLIN, deadline_ns)) {
            nb_flag_take(reporter->done_fd);
        } else {
            nb_reporter_hurry(reporter);
            deadline_ns = NB_NEVER;
        }
    }
}

void nb_reporter_join(struct nb_reporter *reporter, int signal_fd)
{
    struct pollfd fds[] = {{.fd = reporter->done_fd, .events = POLLIN},
                           {.fd = signal_fd, .events = POLLIN}};
    struct signalfd_siginfo signal;
    const uint64_t start_ns = nb_clock_now_ns();
    while (!atomic_load(&reporter->has_ended)) {
        poll(fds, NB_COUNT(fds), -1);
        nb_flag_take(reporter->done_fd);
        if (read(signal_fd, &signal, sizeof(signal)) > 0 &&
            nb_clock_now_ns() > start_ns + ECHO_NS) {
            atomic_store(&reporter->aborted, true);
            nb_flag_raise(reporter->interlude.fd);
        }
    }
    nb_thread_join(&reporter->worker);
}
