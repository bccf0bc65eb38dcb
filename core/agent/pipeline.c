#include "agent/pipeline.h"

#include "agent/summary.h"
#include "base/log.h"
#include "os/clock.h"

/* When an eighth of a window is left and the other is not back, the reporter's job is urgent. */
#define URGENT_FRACTION 8

/* How long the last window waits for the one before it to find room in a sink. */
#define LAST_WAIT_NS (2 * NB_NS_PER_S)

/* ---- Handing windows over ---- */

static uint8_t pin_of(uint8_t window)
{
    return (uint8_t)(1U << window);
}

static void open_window(struct nb_pipeline *pipeline, uint8_t which, uint64_t now_ns)
{
    pipeline->filling = which;
    nb_window_start(&pipeline->windows[which], now_ns);
    nb_stack_builder_use(&pipeline->collector.builder, &pipeline->windows[which], pin_of(which));
}

/* Submits the queued job, if the reporter is free. After a window has been reported, closes the
 * files that only that window needed. Returns whether the other window can be filled. */
static bool reclaim(struct nb_pipeline *pipeline)
{
    if (nb_reporter_is_busy(&pipeline->reporter))
        return !pipeline->is_other_in_use;
    if (pipeline->job_is_queued) {
        pipeline->job_is_queued = false;
        nb_reporter_submit(&pipeline->reporter, &pipeline->job);
    } else if (pipeline->is_other_in_use) {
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

/* Queues a window for the reporter. A live view shows CPU samples when a refresh is due, and the
 * other types only at a window's end. */
static void submit(struct nb_pipeline *pipeline, const struct nb_window *window,
                   enum nb_flush flush)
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
    pipeline->job_is_queued = true;
    reclaim(pipeline);
    if (pipeline->collector.sampler.throttles > 0 && !pipeline->has_warned_of_throttling &&
        flush != NB_FLUSH_LAST) {
        nb_log(
            "the kernel is throttling the sampling, so samples are missing; " NB_THROTTLING_REMEDY);
        pipeline->has_warned_of_throttling = true;
    }
}

/* An early flush takes no snapshot, since a receiver adds up the snapshots of one interval. */
static void hand_over(struct nb_pipeline *pipeline, uint64_t now_ns, enum nb_flush flush)
{
    struct nb_window *window = &pipeline->windows[pipeline->filling];
    nb_collector_close_window(&pipeline->collector, now_ns, flush != NB_FLUSH_EARLY);
    pipeline->closed_windows++;
    pipeline->early_flushes += flush == NB_FLUSH_EARLY;
    update_stats(pipeline, window->end_ns, 0);
    open_window(pipeline, !pipeline->filling, window->end_ns);
    pipeline->is_other_in_use = true;
    pipeline->flush_due = false;
    submit(pipeline, window, flush);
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
    submit(pipeline, &pipeline->preview, NB_FLUSH_PREVIEW);
}

static void on_filling(void *context, uint64_t time_ns)
{
    struct nb_pipeline *pipeline = context;
    if (reclaim(pipeline))
        hand_over(pipeline, time_ns, pipeline->flush_due ? NB_FLUSH_DUE : NB_FLUSH_EARLY);
    else if (nb_stack_builder_is_filling(&pipeline->collector.builder, URGENT_FRACTION))
        nb_reporter_make_urgent(&pipeline->reporter);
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
        setup->plan->sampler,
        setup->cpu_count,
        setup->pid,
        pipeline->windows,
        on_filling,
        pipeline};
    if (!nb_collector_init(&pipeline->collector, &collecting, error))
        return false;

    struct nb_sink_context *context = &pipeline->reporter.sinks.context;
    context->config = setup->config->report;
    context->terminal = setup->terminal;
    context->connect_ns = setup->connect_ns;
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
    pipeline->start_ns = now_ns;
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
    const bool is_free = reclaim(pipeline);
    if (is_free && pipeline->flush_due)
        hand_over(pipeline, now_ns, NB_FLUSH_DUE);
    else if (pipeline->flush_due)
        nb_reporter_make_urgent(&pipeline->reporter);
    else if (is_free && pipeline->refresh_due && !nb_reporter_is_busy(&pipeline->reporter))
        refresh_views(pipeline, now_ns);
}

const struct nb_stats *nb_pipeline_finish(struct nb_pipeline *pipeline, uint64_t stop_ns,
                                          bool is_interrupted, int signal_fd)
{
    pipeline->job.is_interrupted = is_interrupted;
    nb_collector_drain(&pipeline->collector, stop_ns);
    do
        nb_reporter_await(&pipeline->reporter, stop_ns + LAST_WAIT_NS);
    while (!reclaim(pipeline));
    hand_over(pipeline, stop_ns, NB_FLUSH_LAST);
    return nb_reporter_join(&pipeline->reporter, signal_fd);
}
