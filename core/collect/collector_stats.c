/* Adds the counters and gauges of the collector's parts to the stats of a run. */
#include "collect/collector.h"

static struct nb_gauge with_overflows(struct nb_gauge gauge, uint64_t more)
{
    gauge.overflows += more;
    return gauge;
}

static void add_sampler_stats(const struct nb_sampler *sampler, struct nb_stats *stats)
{
    nb_stats_level(stats, "sampler", "ebpf", sampler->bpf_failure == 0);
    nb_stats_level(stats, "sampler", "weight", sampler->weight);
    nb_stats_count(stats, "sampler", "cpus_joined", sampler->cpus_joined);
    nb_stats_level(stats, "sampler", "cpus_unwatched", sampler->cpus_unwatched);
    nb_stats_count(stats, "sampler", "ring_bytes", sampler->sample_bytes);
    nb_stats_count(stats, "sampler", "ring_resets", sampler->ring_resets);
    nb_stats_count(stats, "sampler", "throttles", sampler->throttles);
    nb_stats_count(stats, "sampler", "throttled_ms", sampler->throttled_ns / NB_NS_PER_MS);
    nb_stats_count(stats, "sampler", "lost_switches_ms", sampler->threads.gaps_ns / NB_NS_PER_MS);
    nb_stats_count(stats, "sampler", "lost_page_faults", sampler->lost_faults);
    nb_stats_table(stats, "change_ring_bytes", sampler->change_gauge);
    nb_stats_table(stats, "kernel_rules", sampler->kernel_rules.gauge);

    const struct nb_sampler_sizes *sizes = &sampler->config.sizes;
    nb_stats_level(stats, "memory", "stack_copy_bytes", sizes->maps.default_copy);
    nb_stats_level(stats, "memory", "deepest_copy_bytes",
                   sampler->bpf_failure
                       ? sizes->maps.default_copy
                       : sizes->maps.deepest_copy + sizes->maps.far_pages * NB_BPF_PAGE_SIZE);
}

static void add_stack_stats(struct nb_stack_builder *builder, struct nb_stats *stats)
{
    const struct nb_stack_counts *counts = &builder->counts;
    nb_executables_check(&builder->processes.executables);
    nb_stats_count(stats, "stacks", "whole", counts->stack_ends[NB_UNWIND_WHOLE]);
    nb_stats_count(stats, "stacks", "walked", counts->walked);
    nb_stats_count(stats, "stacks", "kernel_only", counts->kernel_only);
    nb_stats_count(stats, "stacks", "without_pid", builder->stack_totals.stacks.pids_left_out);
    nb_stats_count(stats, "stacks", "probed", counts->probed_stacks);
    nb_stats_count(stats, "stacks", "dropped", counts->without_stack);
    nb_stats_count(stats, "stacks", "unreadable_files", builder->processes.executables.unusable);
    for (enum nb_unwind_end why = NB_UNWIND_WHOLE + 1; why < NB_UNWIND_END_COUNT; why++)
        nb_stats_count(stats, NB_TRUNCATED, nb_unwind_end_name(why), counts->stack_ends[why]);
    nb_stats_count(stats, "python", "whole", counts->mixed[NB_MIXED_WHOLE]);
    nb_stats_count(stats, "python", "truncated", counts->mixed[NB_MIXED_TRUNCATED]);
    nb_stats_count(stats, "python", "missed", counts->mixed[NB_MIXED_MISSED]);
    nb_stats_table(stats, "python_processes", builder->interpreters.gauge);
    nb_stats_table(stats, "processes", builder->processes.gauge);
    nb_stats_table(stats, "mappings", builder->processes.mapping_gauge);
    nb_stats_table(stats, "executables", builder->processes.executables.gauge);
    nb_stats_table(stats, "unwind_rules", builder->rules.gauge);
    nb_stats_table(stats, "ledger_accounts", builder->stack_totals.accounts.gauge);
    nb_stats_table(stats, "ledger_frames", builder->stack_totals.stacks.frames.gauge);
}

static void add_window_stats(const struct nb_window *window, struct nb_stats *stats)
{
    nb_stats_count(stats, "stacks", "without_pid", window->pids_left_out);
    nb_stats_table(stats, "window_samples", window->gauge);
    nb_stats_table(stats, "window_frames", window->frames.gauge);
    nb_stats_table(stats, "window_nodes", window->nodes.gauge);
    nb_stats_table(stats, "window_threads", window->origins.gauge);
    nb_stats_table(stats, "window_text_bytes", window->strings.gauge);
}

static void add_watch_stats(const struct nb_watch *watch, uint64_t lost_deaths,
                            struct nb_stats *stats)
{
    const struct nb_inventory *inventory = watch ? &watch->inventory : &(struct nb_inventory){0};
    const struct nb_gauge queue =
        watch && watch->queue ? watch->queue->gauge : (struct nb_gauge){0};
    nb_stats_count(stats, "incidents", "lost", queue.overflows + lost_deaths);
    nb_stats_table(stats, "queued_incidents", queue);
    nb_stats_table(stats, "listed_processes",
                   with_overflows(inventory->gauge, inventory->names.gauge.overflows));
    nb_stats_table(stats, "archived_mappings", inventory->archive.gauge);
}

void nb_collector_add_stats(struct nb_collector *collector, uint32_t kept, struct nb_stats *stats)
{
    const struct nb_sample_counts ticks = nb_sampler_count_with_unread(&collector->sampler);
    const struct nb_stack_totals *totals = &collector->builder.stack_totals;
    nb_stats_count(stats, "samples", "taken",
                   ticks.taken + totals->made - collector->builder.counts.left_out);
    nb_stats_count(stats, "sampler", "left_out", collector->builder.counts.left_out);
    nb_stats_count(stats, "samples", "totals", totals->made);
    nb_stats_level(stats, "samples", "pending", ticks.unread + kept);
    nb_stats_count(stats, NB_DROPPED, "ring_full", ticks.lost);
    nb_stats_count(stats, NB_DROPPED, "ring_reset", ticks.discarded);
    nb_stats_count(stats, NB_DROPPED, "window_full",
                   collector->builder.counts.window_full + totals->lost);
    add_sampler_stats(&collector->sampler, stats);
    nb_stats_level(stats, "sampler", "frequency_hz",
                   NB_NS_PER_S / nb_sampler_period_ns(&collector->sampler));
    add_stack_stats(&collector->builder, stats);
    add_watch_stats(NB_WATCH_OF(collector), ticks.lost_deaths, stats);
    nb_stats_count(stats, "stacks", "untracked_tasks", ticks.untracked);
    add_window_stats(&collector->setup.windows[0], stats);
    add_window_stats(&collector->setup.windows[1], stats);
    nb_stats_table(stats, "sample_ring_bytes",
                   with_overflows(collector->sampler.sample_gauge, ticks.lost));
    nb_stats_table(stats, "waits", totals->waits.gauge);
    nb_stats_table(stats, "sample_weight", collector->weight_gauge);
    nb_stats_table(stats, "probed_threads",
                   with_overflows(collector->threads.table.gauge, ticks.untracked_hits));
    nb_stats_table(stats, "heap_blocks",
                   with_overflows(collector->allocations.table.gauge, ticks.untracked_allocations));
}
