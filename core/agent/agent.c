#include "agent/agent.h"

#include "agent/exit_watch.h"
#include "agent/machine_info.h"
#include "agent/pipeline.h"
#include "agent/privileges.h"
#include "agent/requests.h"
#include "agent/stop_signals.h"
#include "agent/summary.h"
#include "agent/systemd_watchdog.h"
#include "base/log.h"
#include "os/child.h"
#include "os/clock.h"
#include "os/random.h"
#include "report/live_sinks.h"
#include "sampler/errno_hint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define PROGRESS_NS (250 * NB_NS_PER_MS)   /* between updates of the status line */
#define COMMAND_GRACE_NS (5 * NB_NS_PER_S) /* from asking the command to end until SIGKILL */

/* The seconds allowed after a stop signal, for the last windows to be named and written. */
#define LAST_WINDOWS_S 10

/* The descriptors needed beside the table of executables and the three for each CPU. */
#define OTHER_FILES 49
#define LEAST_EXECUTABLES 26

/* The collector must keep up with rings that the profiled work is filling. */
#define COLLECTOR_NICENESS (-10)

struct run {
    const struct nb_agent_config *config;
    struct nb_machine machine;
    struct nb_plan plan;
    struct nb_terminal terminal;
    struct nb_child child;
    /* Of the command, or of each pid that has not been seen to exit. */
    struct nb_exit_watch exits[NB_PID_LIMIT];
    size_t exit_count;
    struct nb_stop_signals stops;
    struct nb_control control;
    struct nb_region region;
    struct nb_pipeline *pipeline;
    bool lock_refused;
    uint32_t wanted_file_limit;     /* for ulimit -n, if the present limit shrinks a table; or 0 */
    int niceness;                   /* that the process was started with */
    struct signalfd_siginfo signal; /* the signal that ended the run; zero if none did */
    bool target_exited;
    bool flush_is_asked, has_request; /* as of the latest wakeup */
};

/* ---- Before the run ---- */

static bool make_plan(struct run *run, struct nb_error *error)
{
    return nb_machine_inspect(run->config, &run->machine, error) &&
           nb_plan_make(run->config, &run->machine, &run->plan, error);
}

static uint32_t target_pid(const struct run *run)
{
    return run->config->collect->command ? (uint32_t)run->child.pid : run->config->collect->pid;
}

/* NULL without --tui. */
static struct nb_tui *tui_of(const struct run *run)
{
    const struct nb_tui_sink *sink = nb_sinks_find(&run->pipeline->reporter.sinks, &nb_tui_sink);
    return sink->tui;
}

static int quit_fd(const struct run *run)
{
    return NB_WITH_TUI && tui_of(run) ? tui_of(run)->quit_fd : -1;
}

static void leave_terminal(const struct run *run)
{
    if (NB_WITH_TUI && tui_of(run))
        nb_tui_stop(tui_of(run));
}

static bool open_terminal(struct run *run, struct nb_error *error)
{
    return !nb_report_has_tui(run->config->report) ||
           nb_terminal_init(&run->terminal, !run->config->report->ignores_mouse, error);
}

static bool watch_process(struct run *run, uint32_t pid, struct nb_error *error)
{
    uint64_t leader;
    if (nb_procfs_status(pid, "Tgid:", &leader) && leader != pid)
        return NB_FAIL(error, "%u is a thread; give its process, --pid %" PRIu64, pid, leader);
    return nb_exit_watch_init(&run->exits[run->exit_count++], pid) ||
           NB_FAIL(error, "cannot profile process %u: %s; check the number", pid, strerror(errno));
}

static bool watch_target(struct run *run, struct nb_error *error)
{
    const struct nb_collect_config *collect = run->config->collect;
    struct nb_child_streams streams = {nb_report_writes_stdout(run->config->report),
                                       run->terminal.output[1]};
    if (collect->command)
        return nb_child_init(&run->child, collect->command, streams, error) &&
               watch_process(run, target_pid(run), error);
    for (const uint32_t *pid = collect->pids; *pid; pid++) {
        if (!watch_process(run, *pid, error))
            return false;
    }
    return true;
}

static bool open_control(struct run *run, struct nb_error *error)
{
    const struct nb_agent_config *config = run->config;
    if (!config->control_path || nb_control_init(&run->control, config->control_path, error))
        return true;
    nb_control_deinit(&run->control);
    if (config->is_control_optional)
        nb_log("%s", error->message);
    return config->is_control_optional;
}

static bool fail_to_catch_signals(struct nb_error *error)
{
    return NB_FAIL(error, "cannot catch signals: %s; %s", strerror(errno),
                   errno == ENOSYS ? "the kernel needs CONFIG_SIGNALFD"
                                   : "check the limits (ulimit -a)");
}

/* Raises the limit on open files. If the limit stays low, the table of executables shrinks. */
static bool reserve_files(struct run *run, struct nb_pipeline_setup *setup, struct nb_error *error)
{
    const struct nb_needs *needs = &run->plan.needs;
    const rlim_t others = OTHER_FILES + 3 * run->machine.present_cpus + needs->files +
                          run->exit_count +
                          (nb_tracing_is_on(&run->config->collect->tracing)
                               ? NB_PROBE_FILES + NB_PROGRAM_COUNT + NB_EVENT_LIMIT +
                                     NB_CPU_TRACING_FILES * run->machine.present_cpus
                               : 0);
    const rlim_t wanted =
        others + nb_process_table_file_capacity(needs->shares[NB_SHARE_PROCESSES].bytes);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    setup->file_limit = (uint32_t)NB_MIN(files.rlim_cur - others, UINT32_MAX);
    run->wanted_file_limit = files.rlim_cur < wanted ? (uint32_t)wanted : 0;
    return files.rlim_cur >= NB_MIN(others + LEAST_EXECUTABLES, wanted) ||
           NB_FAIL(error, "too few files may be open; run ulimit -n %u or more", (unsigned)wanted);
}

static bool try_plan(struct run *run, struct nb_heaps heaps, struct nb_error *error)
{
    struct nb_pipeline_setup setup = {run->config,     &run->plan,     run->machine.present_cpus,
                                      target_pid(run), .heaps = heaps, .terminal = &run->terminal};
    setup.connect_ns =
        nb_clock_now_ns() +
        nb_schedule_connect_delay_ns(run->config, isatty(STDERR_FILENO), nb_random_below(NB_NEVER));
    size_t size = nb_plan_sum(&run->plan, NB_SHARE_STATE);
    if (!reserve_files(run, &setup, error))
        return false;
    if (!nb_region_reserve(&run->region, size))
        return NB_FAIL(error, "cannot reserve %zu KiB: %s; lower --memory", size / NB_KIB,
                       strerror(errno));

    struct nb_arena region = nb_arena_over(run->region.start, size);
    struct nb_pipeline *pipeline = nb_arena_take(&region, sizeof(*pipeline));
    if (nb_pipeline_init(pipeline, &region, &setup, error))
        run->pipeline = pipeline;
    run->lock_refused = pipeline->collector.sampler.lock_refused;
    return run->pipeline != NULL;
}

static void release_start_heap(struct nb_fixed_heap *heap, size_t page_size)
{
    const size_t kept = nb_round_up(nb_fixed_heap_shrink(heap, NB_KEPT_HEAP_SIZE), page_size);
    if (nb_start_heap_excess(page_size) > 0 && kept < heap->gauge.capacity)
        madvise(heap->start + kept, heap->gauge.capacity - kept, MADV_DONTNEED);
}

static bool build_pipeline(struct run *run, struct nb_heaps heaps, struct nb_error *error)
{
    signal(SIGPIPE, SIG_IGN); /* after the fork, so that the command does not inherit these */
    signal(SIGXFSZ, SIG_IGN);
    nb_code_parts_release(run->plan.needs.code_parts | 1U << NB_CODE_START);
    while (!try_plan(run, heaps, error)) {
        nb_region_deinit(&run->region);
        if (!run->lock_refused || !nb_plan_shrink_rings(run->config, &run->machine, &run->plan))
            return false;
    }
    /* The tables become resident only now, in the room that the code for the start leaves. */
    nb_code_parts_release(run->plan.needs.code_parts);
    release_start_heap(heaps.collector, run->machine.page_size);
    nb_region_populate(&run->region);
    int cause = run->pipeline->collector.sampler.bpf_failure;
    if (cause)
        nb_log("sampling with plain perf events, since eBPF is unavailable: %s; %s",
               strerror(cause), nb_errno_hint_for_bpf(cause));
    if (nb_report_has_store(run->config->report) && !run->plan.records_rss)
        nb_log("incidents and the sizes of processes are not recorded, since --memory is too small "
               "for that");
    if (run->config->collect->tracing.page_faults && nb_procfs_has_huge_pages())
        nb_log(
            "transparent huge pages are always on, and a fault that maps one counts as one small "
            "page; for true sizes, write madvise to " NB_HUGE_PAGES_PATH);
    if (run->machine.ring_limit)
        nb_log("locked memory is short, so only %u KiB of each stack is read; grant CAP_IPC_LOCK "
               "or raise ulimit -l",
               (unsigned)(run->plan.sampler.maps.default_copy / NB_KIB));
    return true;
}

static bool start(struct run *run, struct nb_error *error)
{
    /* Raises this thread's priority, if that is permitted and the user has not set a niceness. */
    run->niceness = getpriority(PRIO_PROCESS, 0);
    if (run->niceness == 0)
        setpriority(PRIO_PROCESS, 0, COLLECTOR_NICENESS);
    nb_privileges_drop(run->config, &run->pipeline->collector.sampler);
    /* The probes start before the command, since unlike the clock they must miss nothing. */
    nb_sampler_trace(&run->pipeline->collector.sampler, true);
    if (!nb_stop_signals_init(&run->stops))
        return fail_to_catch_signals(error);
    if (run->config->collect->command && !nb_child_release(&run->child, error))
        return false;
    nb_log_never_wait(true);
    if (nb_report_serves_page(run->config->report))
        nb_log("serving http://%s/", run->config->report->web.viewer.text);
    return nb_pipeline_start(run->pipeline, nb_clock_now_ns(), run->niceness, error);
}

/* ---- The run ---- */

/* Opens stderr's terminal again without blocking, so that Ctrl-S cannot stall us; or returns -1. */
static int open_status_line(void)
{
    const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    if (!isatty(STDERR_FILENO))
        return -1;
    int fd = open("/proc/self/fd/2", flags);
    return fd >= 0 ? fd : open("/dev/tty", flags);
}

static void show_progress(const struct run *run, int status_fd, uint64_t now_ns)
{
    char of[32] = "";
    char line[96];
    if (run->config->duration_ms)
        snprintf(of, sizeof(of), " of %.1f", (double)run->config->duration_ms / 1000);
    snprintf(line, sizeof(line), "profiling: %.1f%s s, %" PRIu64 " samples (Ctrl-C stops)",
             (double)(now_ns - run->pipeline->start_ns) / NB_NS_PER_S, of,
             nb_sampler_count(&run->pipeline->collector.sampler).taken +
                 run->pipeline->collector.builder.counts.probed_stacks);
    nb_log_status(status_fd, line);
}

/* Returns false when the run is to end. */
static bool await_work(struct run *run, uint64_t deadline_ns)
{
    const struct nb_collector *collector = &run->pipeline->collector;
    const struct nb_exit_watch *exit = run->exit_count ? &run->exits[run->exit_count - 1] : NULL;
    deadline_ns = exit ? NB_MIN(deadline_ns, nb_exit_watch_due_ns(exit)) : deadline_ns;
    struct pollfd fds[] = {
        {.fd = run->stops.pipe[0], .events = POLLIN},
        {.fd = exit ? nb_exit_watch_fd(exit) : -1, .events = POLLIN},
        {.fd = run->pipeline->reporter.done_fd, .events = POLLIN},
        {.fd = quit_fd(run), .events = POLLIN},
        {.fd = run->stops.flush_fd, .events = POLLIN},
        {.fd = nb_requests_can_be_taken(run->pipeline) ? run->control.poll_fd : -1,
         .events = POLLIN},
        {.fd = collector->sampler.polls.others, .events = POLLIN},
        {.fd = collector->sampler.polls.changes, .events = POLLIN}};
    const int pause_ms =
        nb_clock_timeout_ms(nb_clock_now_ns(), NB_MIN(collector->changes_due_ns, deadline_ns));
    if (pause_ms == 0 || poll(fds, NB_COUNT(fds) - 1, pause_ms) == 0)
        poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), deadline_ns));
    if (fds[2].revents)
        nb_flag_take(fds[2].fd);
    const bool has_exited = exit && nb_exit_watch_has_exited(exit, fds[1].revents);
    run->target_exited = has_exited && run->exit_count == 1;
    if (has_exited && run->exit_count > 1)
        nb_exit_watch_deinit(&run->exits[--run->exit_count]);
    run->flush_is_asked = fds[4].revents && nb_flag_take(fds[4].fd);
    run->has_request = fds[5].revents;
    if (fds[0].revents && read(run->stops.pipe[0], &run->signal, sizeof(run->signal)) > 0)
        return false;
    return !run->target_exited && !fds[3].revents;
}

static void collect(struct run *run)
{
    uint64_t now_ns = run->pipeline->start_ns;
    struct nb_schedule schedule = nb_schedule_start(run->config, now_ns, nb_random_below(NB_NEVER));
    struct nb_watchdog watchdog;
    int status_fd = open_status_line();
    uint64_t progress_ns = status_fd >= 0 ? now_ns + PROGRESS_NS : NB_NEVER;
    nb_watchdog_init(&watchdog);
    for (;;) {
        uint64_t next_ns = NB_MIN(nb_schedule_next_ns(&schedule),
                                  nb_collector_due_ns(&run->pipeline->collector, now_ns));
        bool goes_on = await_work(run, NB_MIN(next_ns, NB_MIN(progress_ns, watchdog.due_ns)));
        now_ns = nb_clock_now_ns();
        if (!goes_on || nb_schedule_is_over(&schedule, now_ns))
            break;
        run->pipeline->sync_due |= run->flush_is_asked;
        nb_pipeline_step(run->pipeline, now_ns,
                         nb_schedule_take_flush(&schedule, now_ns) || run->flush_is_asked,
                         nb_schedule_take_refresh(&schedule, now_ns));
        if (run->has_request)
            nb_requests_take(&run->control, run->pipeline, &schedule, now_ns);
        nb_watchdog_feed(&watchdog, now_ns, !nb_reporter_is_late(&run->pipeline->reporter));
        if (now_ns >= progress_ns) {
            show_progress(run, status_fd, now_ns);
            progress_ns = now_ns + PROGRESS_NS;
        }
    }
    if (status_fd >= 0)
        nb_log_status(status_fd, "");
    nb_close(&status_fd);
    nb_watchdog_deinit(&watchdog);
}

/* Ctrl-C has reached the command already, unless --tui has taken the terminal from it. */
static void ask_command_to_end(const struct run *run)
{
    bool has_signal = run->signal.ssi_code == SI_KERNEL && !nb_report_has_tui(run->config->report);
    if (run->child.pid > 0 && !run->target_exited && !has_signal)
        kill(run->child.pid, run->signal.ssi_signo ? (int)run->signal.ssi_signo : SIGTERM);
}

static int command_status(struct run *run, uint64_t stop_ns)
{
    if (run->child.pid <= 0)
        return EXIT_SUCCESS;
    nb_child_reap(&run->child, nb_exit_watch_await(&run->exits[0], stop_ns + COMMAND_GRACE_NS));
    bool time_ran_out = !run->target_exited && run->signal.ssi_signo == 0;
    bool ended_by_us = run->child.status == 128 + SIGTERM || run->child.status == 128 + SIGKILL;
    return time_ran_out && ended_by_us ? EXIT_SUCCESS : run->child.status;
}

/* The view stays after the target exits, unless the run has a duration or more to print. */
static bool keeps_tui_open(const struct run *run)
{
    const struct nb_agent_config *config = run->config;
    return nb_report_has_tui(config->report) && run->target_exited && !config->duration_ms &&
           !config->report->top && !nb_report_writes_stdout(config->report);
}

static void await_user(const struct run *run)
{
    struct pollfd fds[] = {{.fd = run->stops.pipe[0], .events = POLLIN},
                           {.fd = quit_fd(run), .events = POLLIN}};
    while (poll(fds, NB_COUNT(fds), -1) <= 0)
        continue;
}

/* Whether part of a one-off export was lost. With an interval, a loss does not fail the run. */
static bool has_lost_export(const struct run *run, const struct nb_stats *stats)
{
    return !run->config->report->flush_interval_ms &&
           (nb_stats_get(stats, NB_DROPPED, "export_failed") ||
            nb_stats_get(stats, NB_DROPPED, "rejected") ||
            nb_stats_get(stats, NB_DROPPED, "queue_full") ||
            nb_stats_get(stats, "symbols", "failed"));
}

static int profile(struct run *run)
{
    const struct nb_report_config *config = run->config->report;
    struct nb_error error;
    const bool can_stop =
        nb_stop_signals_start(&run->stops, run->child.pid) || fail_to_catch_signals(&error);
    if (can_stop)
        collect(run);
    nb_control_deinit(&run->control);
    nb_stop_signals_allow(&run->stops,
                          LAST_WINDOWS_S +
                              (uint32_t)(config->exports ? config->exit_timeout_ms / 1000 : 0));
    nb_sampler_run(&run->pipeline->collector.sampler, false);
    const uint64_t stop_ns = nb_clock_now_ns();
    run->stops.child = 0;
    ask_command_to_end(run);
    if (!keeps_tui_open(run))
        leave_terminal(run);
    if (!can_stop)
        nb_log("%s", error.message);

    const struct nb_stats *stats = nb_pipeline_finish(
        run->pipeline, stop_ns, run->signal.ssi_signo != 0 || nb_report_has_tui(config),
        run->stops.pipe[0]);
    nb_log_never_wait(run->signal.ssi_signo != 0 && isatty(STDERR_FILENO)); /* as after Ctrl-S */
    if (keeps_tui_open(run))
        await_user(run);
    leave_terminal(run);
    const int status = command_status(run, stop_ns);
    nb_summary_log(
        stats, &(struct nb_summary_hints){run->plan.rings_can_grow, config->export.budget_bytes > 0,
                                          run->wanted_file_limit,
                                          run->pipeline->collector.builder.counts.cut_short});
    nb_summary_log_events(&run->config->collect->tracing,
                          run->pipeline->collector.threads.event_totals);
    const bool is_healthy =
        can_stop && run->pipeline->reporter.is_healthy && !has_lost_export(run, stats);
    return status == EXIT_SUCCESS && !is_healthy ? EXIT_FAILURE : status;
}

int nb_agent_run(const struct nb_agent_config *config, struct nb_heaps heaps)
{
    struct run run = {.config = config,
                      .terminal = NB_NO_TERMINAL,
                      .child.socket_fd = -1,
                      .stops = NB_NO_STOP_SIGNALS,
                      .control = NB_NO_CONTROL};
    struct nb_error error;
    int status;
    if (make_plan(&run, &error) && open_terminal(&run, &error) && watch_target(&run, &error) &&
        open_control(&run, &error) && build_pipeline(&run, heaps, &error) && start(&run, &error)) {
        status = profile(&run);
    } else {
        if (run.pipeline)
            leave_terminal(&run);
        if (run.child.socket_fd < 0) /* the command has been started */
            ask_command_to_end(&run);
        nb_log("%s", error.message);
        status = run.child.status ? run.child.status : EXIT_FAILURE;
    }

    if (run.pipeline)
        nb_pipeline_deinit(run.pipeline);
    nb_control_deinit(&run.control);
    nb_region_deinit(&run.region);
    while (run.exit_count > 0)
        nb_exit_watch_deinit(&run.exits[--run.exit_count]);
    nb_child_deinit(&run.child);
    if (NB_WITH_TUI)
        nb_terminal_deinit(&run.terminal);
    nb_stop_signals_deinit(&run.stops);
    return status;
}
