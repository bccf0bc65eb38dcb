#include "report/reporter.h"

#include "control/control_socket.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* A signal this soon after the stop is ignored: one often comes twice, as through sudo. */
#define REPEATED_SIGNAL_NS NB_NS_PER_S

/* A macro, so that a build without the store refers to none of their code. */
#define HAS_INCIDENTS(reporter) (NB_WITH_STORE && (reporter)->sinks.context.incident_log)

/* ---- The thread ---- */

static void write_stats(struct nb_reporter *reporter, struct nb_stats *stats)
{
    struct nb_sink_context *context = &reporter->sinks.context;
    reporter->are_stats_due = false;
    nb_sinks_gather_stats(&reporter->sinks, stats);
    if (!context->config->stats_path)
        return;
    nb_stats_write_json(stats, nb_output_file_open(&context->file, context->config->stats_path));
    reporter->have_stats_failed =
        !nb_output_file_commit_or_log(&context->file, !reporter->have_stats_failed);
}

static void write_stats_if_due(struct nb_reporter *reporter)
{
    struct nb_stats stats;
    if (reporter->are_stats_due)
        write_stats(reporter, &stats);
}

static void send_status(struct nb_reporter *reporter, int client)
{
    struct nb_stats stats;
    struct nb_reply reply;
    nb_sinks_gather_stats(&reporter->sinks, &stats);
    (reporter->is_status_json ? nb_stats_write_json : nb_stats_write_status)(
        &stats, nb_reply_begin(&reply, client, true));
    nb_reply_end(&reply);
    atomic_store(&reporter->status_fd, -1);
    nb_flag_raise(reporter->done_fd);
}

/* An incident is written after the samples that led up to it, and waits for no sink. */
static void work_on_job(struct nb_reporter *reporter)
{
    const struct nb_report_config *config = reporter->sinks.context.config;
    const enum nb_flush flush = reporter->job.flush;
    const bool is_new = !reporter->has_begun;
    if (is_new) {
        if (flush == NB_FLUSH_DUE)
            write_stats_if_due(reporter); /* the sinks have been busy since the last flush */
        reporter->are_stats_due |= flush == NB_FLUSH_DUE && config->stats_path;
        nb_sinks_begin(&reporter->sinks, &reporter->job);
    }
    reporter->has_begun =
        !nb_sinks_continue(&reporter->sinks, atomic_load(&reporter->is_urgent) ||
                                                 nb_clock_now_ns() >= reporter->end_ns);
    if (HAS_INCIDENTS(reporter) && is_new)
        nb_incident_reporter_take(&reporter->incidents, &reporter->job);
    if (flush == NB_FLUSH_LAST && reporter->end_ns == NB_NEVER)
        reporter->end_ns = nb_clock_now_ns() + config->exit_timeout_ms * NB_NS_PER_MS;
    if (!reporter->has_begun) {
        atomic_store(&reporter->busy, false);
        nb_flag_raise(reporter->done_fd);
    }
}

/* Steps the sinks, and sleeps until there is more to do. False when the run is over. */
static bool step_sinks(struct nb_reporter *reporter)
{
    struct nb_await awaits[NB_SINK_LIMIT * NB_SINK_AWAITS];
    struct pollfd fds[1 + NB_COUNT(awaits)] = {{.fd = reporter->wake_fd, .events = POLLIN}};
    const uint64_t now_ns = nb_clock_now_ns();
    if (now_ns >= reporter->end_ns)
        return reporter->has_begun;
    const uint64_t repeats_ns =
        HAS_INCIDENTS(reporter)
            ? nb_incident_reporter_step(&reporter->incidents,
                                        reporter->end_ns == NB_NEVER ? now_ns : NB_NEVER)
            : NB_NEVER;
    const uint64_t work_ns = nb_sinks_step(&reporter->sinks, now_ns, reporter->end_ns, awaits);
    if (reporter->end_ns != NB_NEVER && work_ns >= reporter->end_ns && !reporter->has_begun)
        return false;
    if (work_ns > now_ns) /* wait until idle, so that the file has the latest window's outcome */
        write_stats_if_due(reporter);

    uint64_t due_ns = NB_MIN(reporter->end_ns, repeats_ns);
    for (size_t i = 0; i < NB_COUNT(awaits); i++) {
        fds[1 + i] = (struct pollfd){.fd = awaits[i].fd, .events = awaits[i].events};
        due_ns = NB_MIN(due_ns, awaits[i].due_ns);
    }
    poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), due_ns));
    if (fds[0].revents)
        nb_flag_take(reporter->wake_fd);
    return true;
}

static void *report(void *context)
{
    struct nb_reporter *reporter = context;
    setpriority(PRIO_PROCESS, 0, reporter->niceness);
    nb_fault_guard_init(&reporter->sinks.context.guard);
    if (HAS_INCIDENTS(reporter))
        nb_incident_reporter_start(&reporter->incidents);
    do {
        const int client = atomic_load(&reporter->status_fd); /* its job was submitted before it */
        if (reporter->end_ns != NB_NEVER && atomic_load(&reporter->aborted))
            reporter->end_ns = 0;
        if (atomic_load(&reporter->busy))
            work_on_job(reporter);
        if (client >= 0)
            send_status(reporter, client);
    } while (step_sinks(reporter));
    if (HAS_INCIDENTS(reporter))
        nb_incident_reporter_finish(&reporter->incidents);
    reporter->is_healthy = nb_sinks_finish(&reporter->sinks);
    write_stats(reporter, &reporter->job.stats);
    reporter->is_healthy &= !reporter->have_stats_failed;
    nb_fault_guard_deinit(&reporter->sinks.context.guard);
    atomic_store(&reporter->has_ended, true);
    nb_flag_raise(reporter->done_fd);
    return NULL;
}

/* ---- The collector's side ---- */

static bool fail_to_start(struct nb_error *error)
{
    return NB_FAIL(error, "cannot start the reporting thread: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

bool nb_reporter_init(struct nb_reporter *reporter, size_t stack_bytes,
                      struct nb_sinks_setup *setup, struct nb_error *error)
{
    struct nb_sink_context *context = &reporter->sinks.context;
    reporter->wake_fd = nb_flag_open();
    reporter->done_fd = nb_flag_open();
    reporter->end_ns = NB_NEVER;
    reporter->status_fd = -1;
    reporter->incidents.context = context;
    if (reporter->wake_fd < 0 || reporter->done_fd < 0 ||
        !nb_thread_init(&reporter->worker, stack_bytes))
        return fail_to_start(error);
    return (!context->config->stats_path ||
            nb_output_file_check(&context->file, context->config->stats_path, error)) &&
           nb_sinks_init(&reporter->sinks, setup, error);
}

void nb_reporter_deinit(struct nb_reporter *reporter)
{
    nb_sinks_deinit(&reporter->sinks);
    if (HAS_INCIDENTS(reporter))
        nb_incident_log_close(reporter->sinks.context.incident_log);
    nb_close(&reporter->wake_fd);
    nb_close(&reporter->done_fd);
    nb_thread_deinit(&reporter->worker);
}

bool nb_reporter_start(struct nb_reporter *reporter, const struct nb_stats *stats, int niceness,
                       struct nb_error *error)
{
    reporter->niceness = niceness;
    reporter->sinks.job.stats = *stats;
    return (nb_sinks_start(&reporter->sinks, niceness) &&
            nb_thread_start(&reporter->worker, report, reporter)) ||
           fail_to_start(error);
}

bool nb_reporter_is_busy(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->busy);
}

void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job)
{
    reporter->job = *job;
    atomic_store(&reporter->is_urgent, false);
    atomic_store(&reporter->busy, true);
    nb_flag_raise(reporter->wake_fd);
}

void nb_reporter_make_urgent(struct nb_reporter *reporter)
{
    if (atomic_load(&reporter->is_urgent)) /* only this thread writes it */
        return;
    atomic_store(&reporter->is_urgent, true);
    nb_flag_raise(reporter->wake_fd);
}

void nb_reporter_send_status(struct nb_reporter *reporter, int client, bool as_json)
{
    reporter->is_status_json = as_json;
    atomic_store(&reporter->status_fd, client);
    nb_flag_raise(reporter->wake_fd);
}

bool nb_reporter_takes_status(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->status_fd) < 0;
}

void nb_reporter_reread_secrets(struct nb_reporter *reporter)
{
    atomic_store(&reporter->sinks.context.secrets_are_stale, true);
    nb_flag_raise(reporter->wake_fd);
}

bool nb_reporter_is_late(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->is_urgent) && nb_reporter_is_busy(reporter);
}

void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns)
{
    while (nb_reporter_is_busy(reporter)) {
        if (nb_wait_for_fd(reporter->done_fd, POLLIN, deadline_ns)) {
            nb_flag_take(reporter->done_fd);
        } else {
            nb_reporter_make_urgent(reporter);
            deadline_ns = NB_NEVER;
        }
    }
}

const struct nb_stats *nb_reporter_join(struct nb_reporter *reporter, int signal_fd)
{
    struct pollfd fds[] = {{.fd = reporter->done_fd, .events = POLLIN},
                           {.fd = signal_fd, .events = POLLIN}};
    struct signalfd_siginfo signal;
    const uint64_t start_ns = nb_clock_now_ns();
    while (!atomic_load(&reporter->has_ended)) {
        poll(fds, NB_COUNT(fds), -1);
        nb_flag_take(reporter->done_fd);
        if (read(signal_fd, &signal, sizeof(signal)) > 0 &&
            nb_clock_now_ns() > start_ns + REPEATED_SIGNAL_NS) {
            atomic_store(&reporter->aborted, true);
            nb_flag_raise(reporter->wake_fd);
        }
    }
    nb_thread_join(&reporter->worker);
    return &reporter->job.stats;
}
