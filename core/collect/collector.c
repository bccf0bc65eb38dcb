#include "collect/collector.h"

#include "os/clock.h"

/* A window is nearly full when a fifth of it is left. */
#define FILLING_FRACTION 5

/* The part of a window that is kept for totals, when it also holds CPU samples. */
#define TOTALS_PERCENT 45

/* How many of a window's waits the store keeps. Each takes about ten bytes of flash. */
#define LONGEST_WAITS 128

/* The longest that a sample waits in its ring. Its process should still be there to be read. */
#define DRAIN_NS NB_NS_PER_S
#define IDLE_DRAIN_NS (2 * NB_NS_PER_S) /* after a drain that found no sample */

/* A thread's first samples show what else its later ones must hold, so a run starts with early
 * drains. */
#define FIRST_DRAIN_NS (8 * NB_NS_PER_MS)

#define POLL_NS (250 * NB_NS_PER_MS) /* between readings of the threads' totals */

static const struct nb_collect_config *config_of(const struct nb_collector *collector)
{
    return collector->setup.builder.config;
}

/* ---- Setting up ---- */

uint32_t nb_collect_types(const struct nb_collect_config *config)
{
    const struct nb_tracing *tracing = &config->tracing;
    return (tracing->skips_cpu ? 0 : 1U << NB_TYPE_CPU) |
           (tracing->off_cpu ? 1U << NB_TYPE_OFF_CPU : 0) |
           (tracing->event_count > 0 ? 1U << NB_TYPE_EVENTS : 0) |
           (tracing->page_faults ? 1U << NB_TYPE_PAGE_FAULTS : 0) |
           (tracing->heap ? nb_types_in_set("heap") : 0);
}

static void init_totals(struct nb_collector *collector)
{
    struct nb_arena *arena = &collector->setup.for_totals;
    struct nb_window *windows = collector->setup.windows;
    const unsigned percent = config_of(collector)->tracing.skips_cpu ? 100 : TOTALS_PERCENT;
    windows[0].reserved_percent = windows[1].reserved_percent = percent % 100;
    nb_thread_totals_init(&collector->threads, arena, &collector->builder, &collector->sampler);
    nb_live_allocations_init(&collector->allocations, arena, &collector->builder,
                             &collector->sampler);
    const enum nb_wait_mode waits = config_of(collector)->tracing.waits;
    nb_stack_totals_init(&collector->builder.stack_totals, arena, &windows[0], percent,
                         waits == NB_WAITS_ALL       ? UINT32_MAX
                         : waits == NB_WAITS_LONGEST ? LONGEST_WAITS
                                                     : 0);
    collector->builder.stack_totals.ends_window_for_waits = waits == NB_WAITS_ALL;
}

/* Listing a whole system takes a while, so it is done before the sampling starts. */
static bool init_watch(struct nb_collector *collector, int log_fd, struct nb_error *error)
{
    struct nb_collector_setup *setup = &collector->setup;
    collector->watch =
        nb_watch_new(&setup->for_watch, &collector->builder, setup->sizes.maps.has_signals, log_fd);
    if (!config_of(collector)->command)
        nb_inventory_update(&collector->watch->inventory, nb_clock_now_ns());
    return nb_trigger_watch_set(&collector->watch->triggers, &config_of(collector)->triggers,
                                error);
}

bool nb_collector_init(struct nb_collector *collector, const struct nb_collector_setup *setup,
                       struct nb_error *error)
{
    const struct nb_collect_config *config = setup->builder.config;
    const enum nb_scope scope = nb_collect_has_family(config) ? NB_SCOPE_FAMILY
                                : config->pid                 ? NB_SCOPE_PROCESS
                                : config->cgroup              ? NB_SCOPE_CGROUP
                                                              : NB_SCOPE_SYSTEM;
    struct nb_sampler_config sampling = {
        .target = {scope, setup->pid, config->cgroup,
                   config->skip_idle || config->selection.names[0], .family_id = config->family_id,
                   .other_pids = config->pids + 1},
        .cpu_capacity = setup->cpu_count,
        .only_cpu = config->cpu,
        .period_ns = NB_NS_PER_S / config->frequency_hz,
        .register_mask = NB_ARCH_NATIVE.perf_mask,
        .sizes = setup->sizes,
        .tracing = &config->tracing,
    };
    collector->setup = *setup;
    int log_fd = NB_WITH_STORE && setup->sizes.maps.has_signals ? nb_deaths_open_log() : -1;
    sampling.sizes.maps.notes_kills = setup->sizes.maps.has_signals && log_fd < 0;
    if (!nb_sampler_init(&collector->sampler, &collector->setup.for_sampler, &sampling, error)) {
        nb_close(&log_fd);
        return false;
    }
    nb_stack_builder_init(&collector->builder, setup->builder, &collector->sampler);
    setup->windows[0].groups_by_process = setup->windows[1].groups_by_process =
        config->group_by_process;
    if (nb_tracing_is_on(&config->tracing))
        init_totals(collector);
    /* Adds the target to the table of processes, so that its changes are followed. */
    const struct nb_target *target = &collector->sampler.config.target;
    for (size_t i = 0; i < target->process_count; i++) {
        const uint32_t pid = target->processes[i].pid;
        const struct nb_process *process =
            nb_processes_get(&collector->builder.processes, pid, pid);
        nb_interpreters_inspect_all(&collector->builder.interpreters, config->pid ? process : NULL);
    }
    if (!NB_WITH_STORE || setup->for_watch.left == 0 || init_watch(collector, log_fd, error))
        return true;
    nb_collector_deinit(collector);
    return false;
}

void nb_collector_deinit(struct nb_collector *collector)
{
    if (NB_WATCH_OF(collector))
        nb_watch_deinit(collector->watch);
    nb_stack_builder_deinit(&collector->builder);
    nb_sampler_deinit(&collector->sampler);
}

static struct nb_named_file describe_file(void *context, uint16_t id)
{
    const struct nb_collector *collector = context;
    const struct nb_executable *file = &collector->builder.processes.executables.entries[id];
    const bool is_trusted = file->state == NB_ELF_USABLE && nb_executable_is_intact(file);
    return (struct nb_named_file){is_trusted ? &file->elf : NULL, file->elf.fd, file->serial,
                                  file->name};
}

static void name_kernel_address(void *context, uint64_t address, char *name, size_t capacity)
{
    const struct nb_collector *collector = context;
    nb_programs_name_address(&collector->sampler.programs, address, name, capacity);
}

struct nb_symbol_sources nb_collector_symbol_sources(struct nb_collector *collector)
{
    return (struct nb_symbol_sources){
        describe_file, collector->sampler.programs.ksym_lookup >= 0 ? name_kernel_address : NULL,
        collector};
}

void nb_collector_start(struct nb_collector *collector, uint64_t now_ns)
{
    const struct nb_collect_config *config = config_of(collector);
    collector->rate_control = nb_rate_control_start(
        config->cpu_budget_percent, config->frequency_hz, now_ns, nb_clock_cpu_ns());
    collector->start_ns = now_ns;
    collector->weight_gauge = (struct nb_gauge){collector->rate_control.max_weight, 1, 0};
    collector->poll_ns = collector->threads.table.gauge.capacity > 0 ? now_ns + POLL_NS : NB_NEVER;
    if (NB_WATCH_OF(collector))
        collector->watch->triggers.checked_ns = now_ns;
    nb_sampler_run(&collector->sampler, true);
    if (config->tracing.off_cpu)
        nb_thread_totals_start(&collector->threads, now_ns);
}

/* ---- From the rings to the window ---- */

static void on_sample(void *context, const struct nb_raw_sample *sample)
{
    struct nb_collector *collector = context;
    struct nb_stack_builder *builder = &collector->builder;
    const bool in_gap = sample->time_ns <= collector->sampler.gap_end_ns;
    collector->was_idle = false;
    if (nb_stack_builder_is_filling(builder, FILLING_FRACTION))
        collector->setup.on_filling(collector->setup.context, sample->time_ns);
    if (sample->cause == NB_BPF_TICK) {
        nb_stack_builder_add(builder, sample, in_gap);
        if (NB_WATCH_OF(collector) && sample->tid != 0)
            nb_busy_processes_add(&collector->watch->triggers.busy, sample,
                                  collector->sampler.config.period_ns);
        return;
    }
    if (sample->cause == NB_BPF_SIGNAL) {
        if (NB_WATCH_OF(collector))
            nb_deaths_add_signal(&collector->watch->deaths, sample, in_gap);
        return;
    }
    const enum nb_type type = sample->cause == NB_BPF_ALLOCATION
                                  ? NB_TYPE_ALLOC_OBJECTS
                                  : nb_thread_totals_type(sample->cause);
    const uint32_t account = nb_stack_builder_open_account(builder, sample, in_gap, type);
    nb_programs_note_read(&collector->sampler.programs, sample->cpu, sample->copied_kib);
    if (sample->cause == NB_BPF_ALLOCATION)
        nb_live_allocations_add(&collector->allocations, sample, account);
    else
        nb_thread_totals_add(&collector->threads, sample, account);
}

static void on_change(void *context, const struct nb_change *change)
{
    struct nb_collector *collector = context;
    collector->has_target_changed |= nb_processes_apply(&collector->builder.processes, change);
    nb_interpreters_apply(&collector->builder.interpreters, change);
    if (NB_WATCH_OF(collector))
        nb_inventory_apply(&collector->watch->inventory, change);
    /* The target's exit ends the run, so its allocations are kept for the last snapshot. */
    if (change->kind != NB_CHANGE_EXIT || change->pid != collector->setup.pid)
        nb_live_allocations_follow(&collector->allocations, change);
}

static void on_gap(void *context)
{
    struct nb_collector *collector = context;
    nb_processes_note_gap(&collector->builder.processes);
    nb_interpreters_note_gap(&collector->builder.interpreters);
    if (NB_WATCH_OF(collector))
        nb_inventory_note_gap(&collector->watch->inventory);
}

static struct nb_sampler_handlers handlers_of(struct nb_collector *collector)
{
    return (struct nb_sampler_handlers){on_sample, on_change, on_gap, collector};
}

/* A sample of weight N takes N slots, so the window may fill long before a ring wakes us. */
uint64_t nb_collector_due_ns(const struct nb_collector *collector, uint64_t now_ns)
{
    const uint64_t period_ns = nb_sampler_period_ns(&collector->sampler);
    const uint64_t room = collector->builder.window->gauge.capacity / FILLING_FRACTION;
    uint64_t pause_ns = collector->was_idle ? IDLE_DRAIN_NS : DRAIN_NS;
    if (!collector->was_idle || now_ns - collector->start_ns < DRAIN_NS / 4)
        pause_ns = NB_MIN(pause_ns, FIRST_DRAIN_NS + (now_ns - collector->start_ns) / 2);
    /* A file that was closed for room cannot be opened again once its process has exited. */
    if (collector->builder.processes.reopen_due_ns + DRAIN_NS > now_ns)
        pause_ns = NB_MIN(pause_ns, DRAIN_NS / 4);
    if (collector->sampler.weight > 1)
        pause_ns = NB_MIN(pause_ns, room * period_ns / collector->setup.cpu_count);
    const uint64_t check_ns =
        NB_WATCH_OF(collector) ? nb_trigger_watch_due_ns(&collector->watch->triggers) : NB_NEVER;
    return NB_MIN(now_ns + pause_ns, NB_MIN(collector->poll_ns, check_ns));
}

void nb_collector_drain(struct nb_collector *collector, uint64_t now_ns)
{
    const struct nb_sampler_handlers handlers = handlers_of(collector);
    struct nb_sampler *sampler = &collector->sampler;
    collector->was_idle = true;
    /* Unless the target is one process, any change may be the start of a short-lived target. */
    collector->has_target_changed = collector->builder.processes.follow != NB_FOLLOW_NONE;
    sampler->change_fill = 0;
    nb_sampler_drain(sampler, now_ns, &handlers);
    if (NB_WATCH_OF(collector))
        nb_deaths_read_reports(&collector->watch->deaths, now_ns);
    collector->changes_due_ns = nb_change_pause_step(
        &collector->change_pause, now_ns,
        (struct nb_changes_read){sampler->change_fill > 0, collector->has_target_changed,
                                 sampler->change_fill > sampler->change_gauge.capacity / 3});
}

void nb_collector_step(struct nb_collector *collector, uint64_t now_ns)
{
    const struct nb_sampler_handlers handlers = handlers_of(collector);
    nb_collector_drain(collector, now_ns);
    if (now_ns >= collector->poll_ns || nb_thread_totals_are_crowded(&collector->threads))
        collector->poll_ns =
            now_ns + (nb_thread_totals_poll(&collector->threads, now_ns) ? POLL_NS : 0);
    if (collector->rate_control.cpu_limit > 0 && !config_of(collector)->tracing.skips_cpu) {
        const uint32_t weight =
            nb_rate_control_step(&collector->rate_control, now_ns, nb_clock_cpu_ns());
        if (weight != collector->sampler.weight)
            nb_sampler_set_rate(&collector->sampler, nb_sampler_period_ns(&collector->sampler),
                                weight, &handlers);
        nb_gauge_note(&collector->weight_gauge, weight);
    }
    if (NB_WATCH_OF(collector))
        nb_trigger_watch_step(&collector->watch->triggers, now_ns);
    nb_sampler_update_cpus(&collector->sampler, now_ns, &handlers);
}

void nb_collector_set_period(struct nb_collector *collector, uint64_t period_ns)
{
    const struct nb_sampler_handlers handlers = handlers_of(collector);
    nb_sampler_set_rate(&collector->sampler, period_ns, collector->sampler.weight, &handlers);
}

void nb_collector_close_window(struct nb_collector *collector, uint64_t now_ns, bool takes_snapshot)
{
    struct nb_window *window = collector->builder.window;
    window->end_ns = NB_MAX(window->end_ns, now_ns);
    nb_processes_find_jit_maps(&collector->builder.processes);
    if (!nb_tracing_is_on(&config_of(collector)->tracing))
        return;
    nb_thread_totals_close(&collector->threads, window->end_ns);
    nb_live_allocations_close(&collector->allocations, takes_snapshot);
    nb_stack_totals_close(&collector->builder.stack_totals, window,
                          NB_ALL_TYPES & ~(takes_snapshot ? 0 : nb_snapshot_types()));
    nb_thread_totals_renumber(&collector->threads);
    nb_live_allocations_renumber(&collector->allocations);
}
