#include "agent/pipeline.h"

#include "os/clock.h"

#include <errno.h>

/* With this fraction of a window left it is flushed; and if it cannot be, the queue gives way. */
#define FLUSH_FRACTION 5
#define HURRY_FRACTION 8

/* How long the last window waits for the one before it to find room in the queue. */
#define LAST_WAIT_NS (2 * NB_NS_PER_S)

/* Of a window that also has the CPU's samples, this much is kept for the table of totals. */
#define STACK_TOTALS_PERCENT 45

/* The longest that a sample waits in its ring: its process must still be there to be read. */
#define DRAIN_NS NB_NS_PER_S
#define IDLE_DRAIN_NS (2 * NB_NS_PER_S) /* after a drain that found none */

#define SURVEY_NS (250 * NB_NS_PER_MS)

/* ---- What the reporter may ask, from its own thread ---- */

static struct nb_named_file describe_file(void *context, uint16_t id)
{
    const struct nb_pipeline *pipeline = context;
    const struct nb_executable *file = &pipeline->builder.processes.executables.entries[id];
    bool trusted = file->state == NB_ELF_USABLE && nb_executable_is_intact(file);
    return (struct nb_named_file){trusted ? &file->elf : NULL, file->elf.fd, file->serial,
                                  file->name};
}

static void name_kernel_address(void *context, uint64_t address, char *name, size_t capacity)
{
    const struct nb_pipeline *pipeline = context;
    nb_programs_name(&pipeline->sampler.programs, address, name, capacity);
}

/* ---- Setting up ---- */

static bool init_sampler(struct nb_pipeline *pipeline, struct nb_arena *region,
                         const struct nb_pipeline_setup *setup, struct nb_error *error)
{
    const struct nb_config *config = setup->config;
    enum nb_scope scope = config->command  ? NB_SCOPE_FAMILY
                          : config->pid    ? NB_SCOPE_PROCESS
                          : config->cgroup ? NB_SCOPE_CGROUP
                                           : NB_SCOPE_SYSTEM;
    struct nb_sampler_config sampling = {
        .target = {scope, setup->pid, config->cgroup, .skip_idle = config->skip_idle},
        .cpu_capacity = setup->cpu_count,
        .only_cpu = config->cpu,
        .period_ns = nb_config_period_ns(config),
        .register_mask = NB_ARCH_NATIVE.perf_mask,
        .sizes = setup->plan->sampler,
        .tracing = &config->tracing,
    };
    return nb_sampler_init(&pipeline->sampler, region, &sampling, error);
}

static void init_stack_totals(struct nb_pipeline *pipeline, struct nb_arena arena)
{
    struct nb_stack_builder *builder = &pipeline->builder;
    const struct nb_tracing *tracing = &pipeline->config->tracing;
    if (!nb_tracing_is_on(tracing))
        return;
    unsigned percent = tracing->skips_cpu ? 100 : STACK_TOTALS_PERCENT;
    pipeline->windows[0].reserved_percent = pipeline->windows[1].reserved_percent = percent % 100;
    nb_thread_totals_init(&pipeline->threads, &arena, builder, &pipeline->sampler);
    nb_live_allocations_init(&pipeline->blocks, &arena, builder, &pipeline->sampler);
    nb_stack_totals_init(&builder->stack_totals, &arena, &pipeline->windows[0], percent);
}

static void init_tables(struct nb_pipeline *pipeline, struct nb_arena *region,
                        const struct nb_pipeline_setup *setup)
{
    const size_t *shares = setup->plan->shares;
    struct nb_arena for_processes = nb_arena_split(region, shares[NB_SHARE_PROCESSES]);
    struct nb_arena for_unwinding = nb_arena_split(region, shares[NB_SHARE_UNWIND]);
    nb_stack_builder_init(&pipeline->builder, setup->config, &for_processes, &for_unwinding,
                          &pipeline->sampler, setup->file_limit);
    pipeline->builder.stats.wanted_file_limit = setup->wanted_file_limit;
    for (size_t i = 0; i < NB_COUNT(pipeline->windows); i++) {
        struct nb_arena half = nb_arena_split(region, shares[NB_SHARE_WINDOWS] / 2);
        nb_window_init(&pipeline->windows[i], &half);
        pipeline->windows[i].groups_by_process = setup->config->group_by_process;
    }
    init_stack_totals(pipeline, nb_arena_split(region, shares[NB_SHARE_STACK_TOTALS]));

    struct nb_symbol_sources sources = {
        describe_file, pipeline->sampler.programs.namer >= 0 ? name_kernel_address : NULL,
        pipeline};
    struct nb_arena heap = nb_arena_split(region, shares[NB_SHARE_HEAP]);
    nb_fixed_heap_init(setup->heaps.reporter, heap.next, heap.left);
    nb_sinks_init(&pipeline->reporter.sinks, region,
                  &(struct nb_sinks_setup){setup->config, setup->plan, &pipeline->windows[0],
                                           sources, &pipeline->reporter.interlude,
                                           setup->heaps.reporter});
}

static bool fail_to_start(struct nb_error *error)
{
    return NB_FAIL(error, "cannot start the reporting thread: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

bool nb_pipeline_init(struct nb_pipeline *pipeline, struct nb_arena *region,
                      const struct nb_pipeline_setup *setup, struct nb_error *error)
{
    pipeline->config = setup->config;
    pipeline->heaps = setup->heaps;
    if (!init_sampler(pipeline, region, setup, error))
        return false;
    bool ok = nb_reporter_init(&pipeline->reporter) || fail_to_start(error);
    init_tables(pipeline, region, setup);
    if (!ok || !nb_sinks_open(&pipeline->reporter.sinks, error) ||
        !nb_views_open(&pipeline->reporter.sinks.views, setup->terminal, error)) {
        nb_pipeline_deinit(pipeline);
        return false;
    }
    /* Once it is known, its changes are followed. */
    nb_processes_get(&pipeline->builder.processes, setup->pid, setup->pid);
    return true;
}

void nb_pipeline_deinit(struct nb_pipeline *pipeline)
{
    nb_views_close(&pipeline->reporter.sinks.views);
    nb_stack_builder_deinit(&pipeline->builder);
    nb_reporter_deinit(&pipeline->reporter);
    nb_sampler_deinit(&pipeline->sampler);
}

/* ---- Running ---- */

static uint8_t pin_of(uint8_t window)
{
    return (uint8_t)(1U << window);
}

static void open_window(struct nb_pipeline *pipeline, uint8_t which, uint64_t now_ns)
{
    pipeline->filling = which;
    nb_window_start(&pipeline->windows[which], now_ns);
    nb_stack_builder_use(&pipeline->builder, &pipeline->windows[which], pin_of(which));
}

void nb_pipeline_arm(struct nb_pipeline *pipeline)
{
    nb_programs_run(&pipeline->sampler.programs, true);
}

bool nb_pipeline_start(struct nb_pipeline *pipeline, uint64_t now_ns, int niceness,
                       struct nb_error *error)
{
    pipeline->start_ns = now_ns;
    pipeline->rate_control =
        nb_rate_control_start(pipeline->config->cpu_budget_percent, pipeline->config->frequency_hz,
                              now_ns, nb_clock_cpu_ns());
    pipeline->builder.stats.gauges[NB_GAUGE_WEIGHT] =
        (struct nb_gauge){pipeline->rate_control.most_weight, 1, 0};
    open_window(pipeline, 0, now_ns);
    nb_sampler_run(&pipeline->sampler, true);
    pipeline->survey_ns =
        pipeline->threads.table.gauge.capacity > 0 ? now_ns + SURVEY_NS : NB_NEVER;
    if (pipeline->config->tracing.off_cpu)
        nb_thread_totals_start(&pipeline->threads, now_ns);
    return nb_reporter_start(&pipeline->reporter, niceness) || fail_to_start(error);
}

/* Gives the reporter the job that waits for it, once it is free. After a window has been reported,
 * lets go of its files. Returns whether the other window can be filled. */
static bool reclaim(struct nb_pipeline *pipeline)
{
    if (nb_reporter_is_busy(&pipeline->reporter))
        return !pipeline->lent;
    if (pipeline->job_waits) {
        pipeline->job_waits = false;
        nb_reporter_submit(&pipeline->reporter, &pipeline->job);
    } else if (pipeline->lent) {
        nb_processes_sweep(&pipeline->builder.processes, pin_of(!pipeline->filling));
        pipeline->lent = false;
    }
    return !pipeline->lent;
}

/* `kept` is the samples that stay in the window that is being filled. */
static void update_stats(struct nb_pipeline *pipeline, uint64_t now_ns, uint32_t kept)
{
    struct nb_stats *stats = &pipeline->builder.stats;
    struct nb_sample_counts counts = nb_sampler_account(&pipeline->sampler);
    nb_stack_builder_update_stats(&pipeline->builder);
    stats->duration_ns = now_ns - pipeline->start_ns;
    stats->totals = pipeline->builder.stack_totals.made;
    stats->taken = counts.taken + stats->totals;
    stats->dropped[NB_DROP_WINDOW_FULL] += pipeline->builder.stack_totals.lost;
    pipeline->builder.stack_totals.lost = 0;
    stats->gauges[NB_GAUGE_THREADS] = pipeline->threads.table.gauge;
    stats->gauges[NB_GAUGE_THREADS].overflows += counts.untracked_hits;
    stats->gauges[NB_GAUGE_BLOCKS] = pipeline->blocks.table.gauge;
    stats->gauges[NB_GAUGE_BLOCKS].overflows += counts.untracked_blocks;
    stats->dropped[NB_DROP_RING_FULL] = counts.lost;
    stats->dropped[NB_DROP_RING_RESET] = counts.discarded;
    stats->pending = counts.unread + kept;
    stats->ring_bytes = pipeline->sampler.sample_bytes;
    stats->ring_resets = pipeline->sampler.ring_resets;
    stats->throttles = pipeline->sampler.throttles;
    stats->throttled_ns = pipeline->sampler.throttled_ns;
    stats->untracked_tasks = counts.untracked;
    stats->cpu_ns = nb_clock_cpu_ns();
    stats->weight = pipeline->sampler.weight;
    stats->by_ebpf = pipeline->sampler.bpf_failure == 0;
    stats->cpus_joined = pipeline->sampler.cpus_joined;
    stats->cpus_unwatched = pipeline->sampler.cpus_unwatched;
    stats->gauges[NB_GAUGE_SAMPLE_RING] = pipeline->sampler.sample_gauge;
    stats->gauges[NB_GAUGE_SAMPLE_RING].overflows = counts.lost;
    stats->gauges[NB_GAUGE_CHANGE_RING] = pipeline->sampler.change_gauge;
    stats->gauges[NB_GAUGE_HEAP] = pipeline->heaps.collector->gauge;
}

/* A receiver adds up the snapshots of one interval, so an early flush takes none. */
static void close_stack_totals(struct nb_pipeline *pipeline, struct nb_window *window,
                               enum nb_flush flush)
{
    const bool takes_snapshot = flush != NB_FLUSH_EARLY;
    if (!nb_tracing_is_on(&pipeline->config->tracing))
        return;
    nb_thread_totals_close(&pipeline->threads, window->end_ns);
    nb_live_allocations_close(&pipeline->blocks, takes_snapshot);
    nb_stack_totals_close(&pipeline->builder.stack_totals, window,
                          takes_snapshot ? NB_ALL_TYPES : NB_ALL_TYPES & ~NB_SNAPSHOT_TYPES);
    nb_thread_totals_renumber(&pipeline->threads);
    nb_live_allocations_renumber(&pipeline->blocks);
}

static void submit(struct nb_pipeline *pipeline, const struct nb_window *window,
                   enum nb_flush flush)
{
    bool refreshes = flush == NB_FLUSH_LAST || (pipeline->refresh_due && flush != NB_FLUSH_EARLY);
    pipeline->refresh_due &= !refreshes;
    pipeline->job = (struct nb_job){window, flush, refreshes, pipeline->is_interrupted,
                                    pipeline->builder.stats};
    pipeline->job_waits = true;
    reclaim(pipeline);
}

static void hand_over(struct nb_pipeline *pipeline, uint64_t now_ns, enum nb_flush flush)
{
    struct nb_window *window = &pipeline->windows[pipeline->filling];
    struct nb_stats *stats = &pipeline->builder.stats;
    window->end_ns = NB_MAX(window->end_ns, now_ns);
    close_stack_totals(pipeline, window, flush);
    stats->windows++;
    stats->early_flushes += flush == NB_FLUSH_EARLY;
    update_stats(pipeline, window->end_ns, 0);

    open_window(pipeline, !pipeline->filling, window->end_ns);
    pipeline->lent = true;
    pipeline->flush_due = false;
    submit(pipeline, window, flush);
}

/* Short windows would cost a receiver or a store dearly, so beside those the window stays open. */
static void refresh_views(struct nb_pipeline *pipeline, uint64_t now_ns)
{
    if (!pipeline->config->exports && !nb_config_stores(pipeline->config)) {
        hand_over(pipeline, now_ns, NB_FLUSH_VIEW);
        return;
    }
    pipeline->preview = pipeline->windows[pipeline->filling];
    update_stats(pipeline, now_ns, pipeline->preview.count);
    submit(pipeline, &pipeline->preview, NB_FLUSH_PREVIEW);
}

static void on_sample(void *context, const struct nb_raw_sample *sample)
{
    struct nb_pipeline *pipeline = context;
    struct nb_stack_builder *builder = &pipeline->builder;
    if (nb_stack_builder_is_filling(builder, FLUSH_FRACTION)) {
        if (reclaim(pipeline))
            hand_over(pipeline, sample->time_ns,
                      pipeline->flush_due ? NB_FLUSH_DUE : NB_FLUSH_EARLY);
        else if (nb_stack_builder_is_filling(builder, HURRY_FRACTION))
            nb_reporter_hurry(&pipeline->reporter);
    }
    pipeline->was_idle = false;
    bool blind = sample->time_ns <= pipeline->sampler.blind_until_ns;
    if (sample->cause == NB_BPF_TICK) {
        nb_stack_builder_add(builder, sample, blind);
        nb_sampler_learn(&pipeline->sampler, sample, builder->reach);
    } else if (sample->cause == NB_BPF_ALLOCATION) {
        nb_live_allocations_add(&pipeline->blocks, sample,
                                nb_stack_builder_open(builder, sample, blind));
    } else {
        nb_thread_totals_add(&pipeline->threads, sample,
                             nb_stack_builder_open(builder, sample, blind));
    }
}

static void on_change(void *context, const struct nb_change *change)
{
    struct nb_pipeline *pipeline = context;
    nb_processes_apply(&pipeline->builder.processes, change);
    /* The target's exit ends the run, and what it held belongs in the very last window. */
    if (change->kind != NB_CHANGE_EXIT || change->pid != pipeline->sampler.config.target.pid)
        nb_live_allocations_follow(&pipeline->blocks, change);
}

static void on_blindness(void *context)
{
    nb_processes_forget_all(&((struct nb_pipeline *)context)->builder.processes);
}

static struct nb_sampler_handlers handlers_of(struct nb_pipeline *pipeline)
{
    return (struct nb_sampler_handlers){on_sample, on_change, on_blindness, pipeline};
}

static void control_rate(struct nb_pipeline *pipeline, uint64_t now_ns,
                         const struct nb_sampler_handlers *handlers)
{
    if (pipeline->rate_control.share == 0 || pipeline->config->tracing.skips_cpu)
        return;
    uint32_t weight = nb_rate_control_step(&pipeline->rate_control, now_ns, nb_clock_cpu_ns());
    if (weight != pipeline->sampler.weight)
        nb_sampler_weigh(&pipeline->sampler, weight, handlers);
    nb_gauge_note(&pipeline->builder.stats.gauges[NB_GAUGE_WEIGHT], weight);
}

/* A weighted sample fills a window many times as fast as it fills a ring. */
uint64_t nb_pipeline_patience_ns(const struct nb_pipeline *pipeline)
{
    const uint64_t usual_ns = pipeline->was_idle ? IDLE_DRAIN_NS : DRAIN_NS;
    if (pipeline->sampler.weight == 1)
        return usual_ns;
    const uint64_t room = pipeline->windows[0].gauge.capacity / FLUSH_FRACTION;
    return NB_MIN(usual_ns, room * nb_config_period_ns(pipeline->config) /
                                pipeline->sampler.config.cpu_capacity);
}

void nb_pipeline_step(struct nb_pipeline *pipeline, uint64_t now_ns, bool flush, bool refresh)
{
    struct nb_sampler_handlers handlers = handlers_of(pipeline);
    pipeline->flush_due |= flush;
    pipeline->refresh_due |= refresh;
    pipeline->was_idle = true;
    nb_sampler_drain(&pipeline->sampler, now_ns, &handlers);
    if (now_ns >= pipeline->survey_ns || nb_thread_totals_are_crowded(&pipeline->threads)) {
        bool is_complete = nb_thread_totals_survey(&pipeline->threads, now_ns);
        pipeline->survey_ns = now_ns + (is_complete ? SURVEY_NS : 0);
    }
    control_rate(pipeline, now_ns, &handlers);
    bool is_free = reclaim(pipeline);
    if (is_free && pipeline->flush_due)
        hand_over(pipeline, now_ns, NB_FLUSH_DUE);
    else if (pipeline->flush_due)
        nb_reporter_hurry(&pipeline->reporter);
    else if (is_free && pipeline->refresh_due && !nb_reporter_is_busy(&pipeline->reporter))
        refresh_views(pipeline, now_ns);
    nb_sampler_tend(&pipeline->sampler, now_ns, &handlers);
}

bool nb_pipeline_keeps_up(struct nb_pipeline *pipeline)
{
    return !nb_reporter_is_late(&pipeline->reporter);
}

void nb_pipeline_stop(struct nb_pipeline *pipeline, bool is_interrupted)
{
    pipeline->is_interrupted = is_interrupted;
    nb_sampler_run(&pipeline->sampler, false);
}

const struct nb_stats *nb_pipeline_finish(struct nb_pipeline *pipeline, uint64_t stop_ns,
                                          int signal_fd)
{
    struct nb_sampler_handlers handlers = handlers_of(pipeline);
    nb_sampler_drain(&pipeline->sampler, stop_ns, &handlers);
    do
        nb_reporter_await(&pipeline->reporter, stop_ns + LAST_WAIT_NS);
    while (!reclaim(pipeline));
    hand_over(pipeline, stop_ns, NB_FLUSH_LAST);
    nb_reporter_join(&pipeline->reporter, signal_fd);
    return &pipeline->reporter.sinks.job.stats;
}
