#include "agent/pipeline.h"

#include "agent/summary.h"
#include "base/log.h"
#include "os/clock.h"

#include <poll.h>

/* When an eighth of a window is left and the other is not back, the reporter's job is urgent. */
#define URGENT_FRACTION 8

/* How long the last window waits for the one before it to find room in a sink. */
#define LAST_WAIT_NS (2 * NB_NS_PER_S)

/* An incident ends its window, so that what led up to it is on flash too. A crash loop does that at
 * this rate, after a first burst. */
#define INCIDENT_FLUSH_NS (10 * NB_NS_PER_S)
#define INCIDENT_FLUSH_BURST 8

/* After a trigger has fired, the frequency is this many times higher for a while, up to a limit. */
#define RAISED_FACTOR 4
#define RAISED_LIMIT_HZ 999
#define RAISED_NS (30 * NB_NS_PER_S)

/* The kernel reports an exit's status just after it has told the parent. */
#define LAST_EXIT_MS 20

/* ---- Handing windows over ---- */

static struct nb_incident_queue *queue_of(const struct nb_pipeline *pipeline)
{
    return NB_WATCH_OF(&pipeline->collector) ? pipeline->collector.watch->queue : NULL;
}

static uint8_t pin_of(uint8_t window)
{
    return (uint8_t)(1U << window);
}

static void open_window(struct nb_pipeline *pipeline, uint8_t which, uint64_t now_ns)
{
    pipeline->filling = which;
    nb_window_start(&pipeline->windows[which], now_ns);
    pipeline->windows[which].period_ns = nb_sampler_period_ns(&pipeline->collector.sampler);
    nb_stack_builder_use(&pipeline->collector.builder, &pipeline->windows[which], pin_of(which));
    if (NB_WITH_STORE && queue_of(pipeline))
        nb_deaths_change_window(&pipeline->collector.watch->deaths, &pipeline->windows[!which]);
}

/* Submits the queued job, if the reporter is free. After a window has been reported, closes the
 * files that only that window needed. Returns whether the other window can be filled. */
static bool reclaim(struct nb_pipeline *pipeline)
{
    if (nb_reporter_is_busy(&pipeline->reporter))
        return !pipeline->is_other_in_use;
    if (queue_of(pipeline))
        queue_of(pipeline)->first =
            pipeline->job_is_queued ? pipeline->job.first_incident : pipeline->job.end_incident;
    if (pipeline->job_is_queued) {
        pipeline->job_is_queued = false;
        nb_reporter_submit(&pipeline->reporter, &pipeline->job);
    } else if (pipeline->is_other_in_use) {
        if (NB_WATCH_OF(&pipeline->collector))
            nb_inventory_add_survivors(&pipeline->collector.watch->inventory);
        nb_processes_sweep(&pipeline->collector.builder.processes, pin_of(!pipeline->filling));
        pipeline->is_other_in_use = false;
    }
    return !pipeline->is_other_in_use;
}

/* `kept` is the number of samples that stay in the window that is being filled. */
static void update_stats(struct nb_pipeline *pipeline, uint64_t now_ns, uint32_t kept)
{
    const struct nb_plan *plan = pipeline->setup.plan;
    struct nb_stats *stats = memset(&pipeline->job.stats, 0, sizeof(*stats));
    nb_stats_level(stats, "", "duration_ms", (now_ns - pipeline->start_ns) / NB_NS_PER_MS);
    nb_stats_count(stats, "", "cpu_us", nb_clock_cpu_ns() / 1000);
    nb_stats_count(stats, "", "windows", pipeline->closed_windows);
    nb_stats_count(stats, "", "early_flushes", pipeline->early_flushes);
    nb_stats_level(stats, "memory", "budget_bytes", plan->budget);
    for (size_t i = 0; i < plan->needs.share_count; i++)
        nb_stats_level(stats, NB_SHARES, plan->needs.shares[i].name, plan->needs.shares[i].bytes);
    nb_stats_table(stats, "heap_bytes", pipeline->setup.heaps.collector->gauge);
    nb_collector_add_stats(&pipeline->collector, kept, stats);
}

/* Gives the job the incidents that are waiting, whose stacks are in its window; and perhaps the
 * processes' sizes. */
static void attach_watch(struct nb_pipeline *pipeline, bool has_sizes)
{
    struct nb_watch *watch = NB_WATCH_OF(&pipeline->collector);
    struct nb_job *job = &pipeline->job;
    job->must_sync =
        nb_watch_has_incidents(watch) || (pipeline->sync_due && job->flush >= NB_FLUSH_DUE);
    pipeline->sync_due &= job->flush < NB_FLUSH_DUE;
    job->inventory = has_sizes ? &watch->inventory : NULL;
    job->sizes_start_ns = pipeline->sizes_start_ns;
    pipeline->sizes_start_ns = has_sizes ? job->window->end_ns : pipeline->sizes_start_ns;
    job->listed_count = job->inventory ? job->inventory->count : 0;
    job->incidents = queue_of(pipeline);
    if (job->incidents) {
        job->first_incident = job->incidents->first_waiting;
        job->end_incident = job->incidents->first_waiting = job->incidents->end;
    }
}

/* Queues a window for the reporter. A live view shows CPU samples when a refresh is due, and the
 * other types only at a window's end. */
static void submit(struct nb_pipeline *pipeline, const struct nb_window *window,
                   enum nb_flush flush, bool has_sizes)
{
    const uint32_t cpu = 1U << NB_TYPE_CPU;
    const bool refreshes =
        flush == NB_FLUSH_LAST || (pipeline->refresh_due && flush != NB_FLUSH_EARLY);
    pipeline->refresh_due &= !refreshes;
    pipeline->job.window = window;
    pipeline->job.flush = flush;
    pipeline->job.refreshed_types =
        (refreshes ? cpu : 0) |
        (flush == NB_FLUSH_PREVIEW || flush == NB_FLUSH_EARLY ? 0 : NB_ALL_TYPES & ~cpu);
    attach_watch(pipeline, has_sizes);
    pipeline->job_is_queued = true;
    reclaim(pipeline);
    if (pipeline->collector.sampler.throttles > 0 && !pipeline->has_warned_of_throttling &&
        flush != NB_FLUSH_LAST) {
        nb_log(
            "the kernel is throttling the sampling, so samples are missing; " NB_THROTTLING_REMEDY);
        pipeline->has_warned_of_throttling = true;
    }
}

/* An early flush takes no snapshot, since a receiver adds up the snapshots of one interval. It
 * takes the processes' sizes only for an incident, since reading them all is slow. */
static void hand_over(struct nb_pipeline *pipeline, uint64_t now_ns, enum nb_flush flush)
{
    struct nb_window *window = &pipeline->windows[pipeline->filling];
    const struct nb_watch *watch = NB_WATCH_OF(&pipeline->collector);
    const bool has_sizes = watch && (flush >= NB_FLUSH_DUE || nb_watch_has_incidents(watch));
    nb_collector_close_window(&pipeline->collector, now_ns, flush != NB_FLUSH_EARLY);
    if (has_sizes)
        nb_inventory_close_window(&pipeline->collector.watch->inventory, now_ns,
                                  flush == NB_FLUSH_LAST);
    pipeline->closed_windows++;
    update_stats(pipeline, window->end_ns, 0);
    open_window(pipeline, !pipeline->filling, window->end_ns);
    pipeline->is_other_in_use = true;
    pipeline->flush_due = false;
    submit(pipeline, window, flush, has_sizes);
}

/* Short windows are costly for a receiver or a store, so with either, the views get a preview. */
static void refresh_views(struct nb_pipeline *pipeline, uint64_t now_ns)
{
    const struct nb_report_config *config = pipeline->setup.config->report;
    if (!config->exports && !nb_report_has_store(config)) {
        hand_over(pipeline, now_ns, NB_FLUSH_VIEW);
        return;
    }
    pipeline->preview = pipeline->windows[pipeline->filling];
    update_stats(pipeline, now_ns, pipeline->preview.count);
    submit(pipeline, &pipeline->preview, NB_FLUSH_PREVIEW, false);
}

static void on_filling(void *context, uint64_t time_ns)
{
    struct nb_pipeline *pipeline = context;
    if (reclaim(pipeline)) {
        pipeline->early_flushes += !pipeline->flush_due;
        hand_over(pipeline, time_ns, pipeline->flush_due ? NB_FLUSH_DUE : NB_FLUSH_EARLY);
    } else if (nb_stack_builder_is_filling(&pipeline->collector.builder, URGENT_FRACTION)) {
        nb_reporter_make_urgent(&pipeline->reporter);
    }
}

static bool is_reporter_idle(struct nb_pipeline *pipeline)
{
    return reclaim(pipeline) && !nb_reporter_is_busy(&pipeline->reporter);
}

void nb_pipeline_update_reporter(struct nb_pipeline *pipeline, uint64_t now_ns)
{
    if (!is_reporter_idle(pipeline))
        return;
    if (nb_watch_has_incidents(NB_WATCH_OF(&pipeline->collector)) &&
        nb_report_has_store(pipeline->setup.config->report) &&
        pipeline->incident_flush_ns < now_ns + INCIDENT_FLUSH_BURST * INCIDENT_FLUSH_NS) {
        pipeline->incident_flush_ns =
            NB_MAX(pipeline->incident_flush_ns, now_ns) + INCIDENT_FLUSH_NS;
        hand_over(pipeline, now_ns, NB_FLUSH_EARLY);
    } else {
        refresh_views(pipeline, now_ns);
    }
}

/* ---- The frequency ---- */

/* Only the store keeps samples of two periods apart. A data budget merges profiles, and so rules a
 * rise out. */
static uint64_t wanted_period_ns(const struct nb_pipeline *pipeline, uint64_t now_ns)
{
    const struct nb_report_config *config = pipeline->setup.config->report;
    const struct nb_watch *watch = NB_WATCH_OF(&pipeline->collector);
    const uint32_t usual_hz = pipeline->frequency_hz;
    const bool is_raised =
        watch && watch->triggers.fired_ns != 0 && nb_report_has_store(config) &&
        config->export.budget_bytes == 0 &&
        now_ns < watch->triggers.fired_ns +
                     NB_MIN(RAISED_NS, watch->triggers.triggers.cooldown_ms * NB_NS_PER_MS / 2);
    return NB_NS_PER_S / (is_raised
                              ? NB_MAX(NB_MIN(RAISED_FACTOR * usual_hz, RAISED_LIMIT_HZ), usual_hz)
                              : usual_hz);
}

/* A window has one period, so a change ends it. */
static void update_period(struct nb_pipeline *pipeline, uint64_t now_ns)
{
    const uint64_t period_ns = wanted_period_ns(pipeline, now_ns);
    if (period_ns == nb_sampler_period_ns(&pipeline->collector.sampler) || !reclaim(pipeline))
        return;
    nb_collector_set_period(&pipeline->collector, period_ns);
    pipeline->flush_due = true;
}

/* ---- A run ---- */

bool nb_pipeline_init(struct nb_pipeline *pipeline, struct nb_arena *region,
                      const struct nb_pipeline_setup *setup, struct nb_error *error)
{
    const struct nb_needs *needs = &setup->plan->needs;
    struct nb_arena memory[NB_SHARE_LIMIT];
    pipeline->setup = *setup;
    for (size_t i = NB_SHARE_HEAP; i < needs->share_count; i++)
        memory[i] = nb_arena_split(region, needs->shares[i].bytes);
    for (size_t i = 0; i < NB_COUNT(pipeline->windows); i++) {
        struct nb_arena half =
            nb_arena_split(&memory[NB_SHARE_WINDOWS], needs->shares[NB_SHARE_WINDOWS].bytes / 2);
        nb_window_init(&pipeline->windows[i], &half, setup->plan->sampler.maps.interpreters > 0);
    }
    nb_fixed_heap_init(setup->heaps.reporter, memory[NB_SHARE_HEAP].next,
                       memory[NB_SHARE_HEAP].left);
    const struct nb_arena for_sinks = nb_arena_split(region, needs->state_bytes);

    const struct nb_collector_setup collecting = {
        {setup->config->collect, needs->attributes, needs->optional_attributes, setup->file_limit,
         memory[NB_SHARE_PROCESSES], memory[NB_SHARE_UNWIND], needs->details & NB_DETAIL_ADDRESS,
         needs->keeps_lines, memory[NB_SHARE_INTERPRETERS], setup->config->report->debug_folders},
        *region,
        memory[NB_SHARE_STACK_TOTALS],
        memory[NB_SHARE_WATCH],
        setup->plan->sampler,
        setup->cpu_count,
        setup->pid,
        pipeline->windows,
        on_filling,
        pipeline};
    if (!nb_collector_init(&pipeline->collector, &collecting, error))
        return false;
    /* The sinks' set-up touches more code, so libbpf's must go first to keep the peak low. */
    nb_code_parts_release(needs->code_parts);

    struct nb_sink_context *context = &pipeline->reporter.sinks.context;
    context->config = setup->config->report;
    context->terminal = setup->terminal;
    context->connect_ns = setup->connect_ns;
    context->records_rss = setup->plan->records_rss;
    if (NB_WITH_STORE && queue_of(pipeline))
        context->incident_log =
            nb_incident_log_new(&memory[NB_SHARE_INCIDENTS], nb_report_has_store(context->config));
    struct nb_sinks_setup reporting = {for_sinks,
                                       memory[NB_SHARE_NAMES],
                                       memory[NB_SHARE_PROFILE],
                                       &memory[NB_FIRST_SINK_SHARE],
                                       &pipeline->windows[0],
                                       nb_collector_symbol_sources(&pipeline->collector),
                                       setup->heaps.reporter};
    if (nb_reporter_init(&pipeline->reporter, setup->plan->reporter_stack_bytes, &reporting, error))
        return true;
    nb_pipeline_deinit(pipeline);
    return false;
}

void nb_pipeline_deinit(struct nb_pipeline *pipeline)
{
    nb_reporter_deinit(&pipeline->reporter);
    nb_collector_deinit(&pipeline->collector);
}

bool nb_pipeline_start(struct nb_pipeline *pipeline, uint64_t now_ns, int niceness,
                       struct nb_error *error)
{
    pipeline->start_ns = pipeline->sizes_start_ns = now_ns;
    pipeline->frequency_hz = pipeline->setup.config->collect->frequency_hz;
    open_window(pipeline, 0, now_ns);
    update_stats(pipeline, now_ns, 0);
    nb_collector_start(&pipeline->collector, now_ns);
    return nb_reporter_start(&pipeline->reporter, &pipeline->job.stats, niceness, error);
}

void nb_pipeline_step(struct nb_pipeline *pipeline, uint64_t now_ns, bool flush, bool refresh)
{
    pipeline->flush_due |= flush;
    pipeline->refresh_due |= refresh;
    nb_collector_step(&pipeline->collector, now_ns);
    update_period(pipeline, now_ns);
    if (reclaim(pipeline) && pipeline->flush_due)
        hand_over(pipeline, now_ns, NB_FLUSH_DUE);
    else if (pipeline->flush_due)
        nb_reporter_make_urgent(&pipeline->reporter);
    else if (pipeline->refresh_due || nb_watch_has_incidents(NB_WATCH_OF(&pipeline->collector)))
        nb_pipeline_update_reporter(pipeline, now_ns);
}

const struct nb_stats *nb_pipeline_finish(struct nb_pipeline *pipeline, uint64_t stop_ns,
                                          bool is_interrupted, int signal_fd)
{
    pipeline->job.is_interrupted = is_interrupted;
    if (queue_of(pipeline) && pipeline->collector.watch->deaths.exits_fd >= 0)
        poll(&(struct pollfd){pipeline->collector.watch->deaths.exits_fd, POLLIN, 0}, 1,
             LAST_EXIT_MS);
    nb_collector_drain(&pipeline->collector, stop_ns);
    do
        nb_reporter_await(&pipeline->reporter, stop_ns + LAST_WAIT_NS);
    while (!reclaim(pipeline));
    hand_over(pipeline, stop_ns, NB_FLUSH_LAST);
    return nb_reporter_join(&pipeline->reporter, signal_fd);
}
