#include "agent/summary.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct line {
    char text[NB_ERROR_SIZE];
};

NB_PRINTF(2, 3) static void append(struct line *line, const char *format, ...)
{
    size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + used, sizeof(line->text) - used, format, arguments);
    va_end(arguments);
}

/* Adds nothing if the count is 0. */
static void append_count(struct line *line, uint64_t count, const char *words)
{
    if (count > 0)
        append(line, "; %" PRIu64 " %s", count, words);
}

static void append_accounts(struct line *line, const struct nb_stats *stats)
{
    const uint64_t dropped = nb_stats_dropped(stats);
    const char *separator = " (";
    append(line, "%" PRIu64 " samples in %.1f s: %" PRIu64 " delivered, %" PRIu64 " dropped",
           stats->taken, (double)stats->duration_ns / NB_NS_PER_S, stats->delivered, dropped);
    for (enum nb_drop reason = 0; reason < NB_DROP_COUNT; reason++) {
        if (stats->dropped[reason] == 0)
            continue;
        append(line, "%s%s %" PRIu64, separator, nb_drop_name(reason), stats->dropped[reason]);
        separator = ", ";
    }
    append(line, "%s", dropped ? ")" : "");
    if (stats->store.waiting)
        append(line, ", %" PRIu64 " waiting in the store", stats->store.waiting);
    const int64_t missing = (int64_t)(stats->taken - stats->delivered - dropped - stats->pending);
    if (missing != 0)
        append(line, "; %" PRId64 " unaccounted for, which is a fault in nanobee", missing);
}

static void append_store(struct line *line, const struct nb_store_stats *store)
{
    const struct nb_replay_counts *replay = &store->replay;
    append_count(line, store->failed, "not stored");
    append_count(line, store->lost, "lost from the store");
    if (replay->replayed || replay->refused || replay->undated)
        append(line, "; backlog: %" PRIu64 " replayed, %" PRIu64 " refused, %" PRIu64 " undated",
               replay->replayed, replay->refused, replay->undated);
}

/* A share that is not zero never reads as zero. */
static void append_share(struct line *line, enum nb_type type, uint64_t part, uint64_t total,
                         const char *words)
{
    if (part > 0)
        append(line, "; %.1f%% of %s %s", NB_MAX(100.0 * (double)part / (double)total, 0.1),
               nb_type_name(type), words);
}

static void append_marks(struct line *line, const struct nb_stats *stats,
                         const struct nb_config *config)
{
    bool has_dropped = stats->incomplete[NB_TYPE_CPU].dropped > 0;
    append_count(line, stats->incomplete[NB_TYPE_CPU].truncated, "[truncated]");
    append_count(line, stats->incomplete[NB_TYPE_CPU].dropped, "end in [dropped]");
    for (enum nb_type type = NB_TYPE_CPU + 1; type < NB_TYPE_COUNT; type++) {
        const struct nb_incomplete_stacks *incomplete = &stats->incomplete[type];
        append_share(line, type, incomplete->truncated, incomplete->total, "[truncated]");
        append_share(line, type, incomplete->dropped, incomplete->total, "ends in [dropped]");
        has_dropped |= incomplete->dropped > 0;
    }
    const uint64_t sent = stats->export.under_dropped;
    if (sent > 0 && (!has_dropped || sent != stats->incomplete[NB_TYPE_CPU].dropped))
        append(line, "; of those delivered, %" PRIu64 " end in [dropped]%s", sent,
               config->export.budget_bytes ? " (a larger --upload-budget keeps more)" : "");
}

static void append_sampler(struct line *line, const struct nb_stats *stats)
{
    const struct nb_gauge *weight = &stats->gauges[NB_GAUGE_WEIGHT];
    const uint64_t hits = stats->gauges[NB_GAUGE_THREADS].overflows;
    append_count(line, stats->untracked_tasks, "tasks not followed");
    if (hits)
        append(line, "; totals are short: no room for a thread, %" PRIu64 " times", hits);
    append_count(line, stats->gauges[NB_GAUGE_BLOCKS].overflows,
                 "sampled blocks not tracked (raise --heap-sample-bytes)");
    if (weight->peak > 1)
        append(line, "; slowed by up to %u times for --cpu-budget", weight->peak);
    if (stats->weight > 1 && stats->weight == weight->capacity)
        append(line, ", which is the most, and may not be enough");
    if (stats->throttles)
        append(line,
               "; the kernel throttled sampling %" PRIu64 " times, for %.1f s of CPU time (%s)",
               stats->throttles, (double)stats->throttled_ns / NB_NS_PER_S, NB_THROTTLING_REMEDY);
    append_count(line, stats->ring_resets, "rings reset after an impossible record");
    append_count(line, stats->cpus_unwatched, "CPUs not sampled");
}

static bool lacks_files(const struct nb_stats *stats)
{
    return stats->gauges[NB_GAUGE_EXECUTABLES].overflows > 0;
}

static void append_files(struct line *line, const struct nb_stats *stats)
{
    const struct nb_upload_counts *files = &stats->uploads;
    if (files->uploaded || files->without_symbols || files->failed)
        append(line, "; symbols: %" PRIu64 " uploaded, %" PRIu64 " lacking, %" PRIu64 " failed",
               files->uploaded, files->without_symbols, files->failed);
    append_count(line, stats->unreadable_files, "unreadable files");
    if (lacks_files(stats) && stats->wanted_file_limit)
        append(line, "; too few files may be open, which cuts stacks short (run ulimit -n %u)",
               stats->wanted_file_limit);
}

static bool would_more_memory_help(const struct nb_stats *stats, const struct nb_plan *plan)
{
    const uint64_t too_deep = stats->stack_ends[NB_UNWIND_STACK_TOO_DEEP];
    /* The kernel's maps and the stack copy grow with the rings. */
    const bool needs_rings = stats->dropped[NB_DROP_RING_FULL] || stats->untracked_tasks ||
                             stats->gauges[NB_GAUGE_THREADS].overflows ||
                             stats->gauges[NB_GAUGE_BLOCKS].overflows ||
                             stats->cut_short > too_deep - stats->cut_short;
    bool needs_tables = stats->dropped[NB_DROP_WINDOW_FULL] || stats->dropped[NB_DROP_QUEUE_FULL] ||
                        (lacks_files(stats) && !stats->wanted_file_limit &&
                         stats->stack_ends[NB_UNWIND_UNKNOWN_MAPPING]);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        needs_tables |= stats->incomplete[type].dropped > 0;
    return needs_tables || (needs_rings && plan->rings_can_grow);
}

void nb_summary_log(const struct nb_stats *stats, const struct nb_plan *plan,
                    const struct nb_config *config)
{
    struct line line = {""};
    append_accounts(&line, stats);
    append_store(&line, &stats->store);
    append_marks(&line, stats, config);
    append_sampler(&line, stats);
    append_files(&line, stats);
    append_count(&line, nb_log_skipped_lines(), "messages skipped while stderr was blocked");
    append(&line, "; memory %.1f MiB%s", (double)nb_plan_sum(plan, 0) / NB_MIB,
           would_more_memory_help(stats, plan) ? " (a larger --memory keeps more)" : "");
    nb_log("%s", line.text);
}
