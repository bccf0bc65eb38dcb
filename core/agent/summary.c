#include "agent/summary.h"

#include "base/error.h"
#include "base/log.h"
#include "unwind/unwind.h"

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

static void append_sample_counts(struct line *line, const struct nb_stats *stats)
{
    const uint64_t taken = nb_stats_get(stats, "samples", "taken");
    const uint64_t delivered = nb_stats_get(stats, "samples", "delivered");
    const uint64_t dropped = nb_stats_get(stats, NB_DROPPED, NULL);
    const uint64_t waiting = nb_stats_get(stats, "store", "waiting");
    const char *separator = " (";
    append(line, "%" PRIu64 " samples in %.1f s: %" PRIu64 " delivered, %" PRIu64 " dropped", taken,
           (double)nb_stats_get(stats, "", "duration_ms") / 1000, delivered, dropped);
    for (const struct nb_stat *it = stats->items; it < stats->items + stats->count; it++) {
        if (it->value > 0 && strcmp(it->group, NB_DROPPED) == 0) {
            append(line, "%s%s %" PRIu64, separator, it->name, it->value);
            separator = ", ";
        }
    }
    append(line, "%s", dropped ? ")" : "");
    if (waiting)
        append(line, ", %" PRIu64 " waiting in the store", waiting);
    const int64_t missing =
        (int64_t)(taken - delivered - dropped - nb_stats_get(stats, "samples", "pending"));
    if (missing != 0)
        append(line, "; %" PRId64 " unaccounted for, which is a fault in nanobee", missing);
}

static void append_store(struct line *line, const struct nb_stats *stats)
{
    const uint64_t replayed = nb_stats_get(stats, "store", "replayed");
    const uint64_t refused = nb_stats_get(stats, "store", "refused");
    const uint64_t undated = nb_stats_get(stats, "store", "undated");
    append_count(line, nb_stats_get(stats, "store", "failed"), "not stored");
    append_count(line, nb_stats_get(stats, "store", "lost"), "lost from the store");
    append_count(line, nb_stats_get(stats, "incidents", "lost"), "incidents lost");
    if (nb_stats_get_table(stats, "listed_processes").overflows > 0)
        append(line, "; some processes' sizes are missing (a larger --memory keeps more)");
    if (replayed || refused || undated)
        append(line, "; backlog: %" PRIu64 " replayed, %" PRIu64 " refused, %" PRIu64 " undated",
               replayed, refused, undated);
}

/* A percentage that is not zero is shown as at least 0.1%. */
static void append_percent(struct line *line, enum nb_type type, uint64_t part, uint64_t total,
                           const char *words)
{
    if (part > 0)
        append(line, "; %.1f%% of %s %s", NB_MAX(100.0 * (double)part / (double)total, 0.1),
               nb_type_name(type), words);
}

static bool lacks_stacks_by_design(const struct nb_stats *stats, enum nb_type type)
{
    return type == NB_TYPE_OFF_CPU && !nb_stats_get(stats, "sampler", "ebpf");
}

static void append_marks(struct line *line, const struct nb_stats *stats,
                         const struct nb_summary_hints *hints)
{
    bool has_dropped = stats->incomplete[NB_TYPE_CPU].dropped > 0;
    append_count(line, stats->incomplete[NB_TYPE_CPU].truncated, "[truncated]");
    append_count(line, stats->incomplete[NB_TYPE_CPU].dropped, "end in [dropped]");
    for (enum nb_type type = NB_TYPE_CPU + 1; type < NB_TYPE_COUNT; type++) {
        const struct nb_incomplete_stacks *incomplete = &stats->incomplete[type];
        append_percent(line, type, incomplete->truncated, incomplete->total, "[truncated]");
        append_percent(line, type, incomplete->dropped, incomplete->total,
                       lacks_stacks_by_design(stats, type)
                           ? "ends in [dropped], since without eBPF not every wait has a stack"
                           : "ends in [dropped]");
        has_dropped |= incomplete->dropped > 0;
    }
    const uint64_t sent = nb_stats_get(stats, "export", "under_dropped");
    if (sent > 0 && (!has_dropped || sent != stats->incomplete[NB_TYPE_CPU].dropped))
        append(line, "; of those delivered, %" PRIu64 " end in [dropped]%s", sent,
               hints->has_upload_budget ? " (a larger --upload-budget keeps more)" : "");
}

static uint64_t overflows_of(const struct nb_stats *stats, const char *table)
{
    return nb_stats_get_table(stats, table).overflows;
}

static void append_sampler(struct line *line, const struct nb_stats *stats)
{
    const struct nb_gauge weight = nb_stats_get_table(stats, "sample_weight");
    const uint64_t hits = overflows_of(stats, "probed_threads");
    const uint64_t throttles = nb_stats_get(stats, "sampler", "throttles");
    append_count(line, nb_stats_get(stats, "stacks", "untracked_tasks"), "tasks not followed");
    if (hits)
        append(line, "; totals are short: no room for a thread, %" PRIu64 " times", hits);
    append_count(line, nb_stats_get(stats, "sampler", "lost_switches_ms"),
                 "ms have no off-CPU time, since context switches were lost");
    append_count(line, nb_stats_get(stats, "sampler", "lost_page_faults"),
                 "page faults of unknown processes were lost, so totals may be short");
    append_count(line, overflows_of(stats, "heap_blocks"),
                 "sampled blocks not tracked (raise --heap-sample-bytes)");
    if (weight.peak > 1)
        append(line, "; slowed by up to %u times for --cpu-budget", weight.peak);
    if (weight.capacity > 1 && nb_stats_get(stats, "sampler", "weight") == weight.capacity)
        append(line, ", which is the most, and may not be enough");
    if (throttles)
        append(line,
               "; the kernel throttled sampling %" PRIu64 " times, for %.1f s of CPU time (%s)",
               throttles, (double)nb_stats_get(stats, "sampler", "throttled_ms") / 1000,
               NB_THROTTLING_REMEDY);
    append_count(line, nb_stats_get(stats, "sampler", "ring_resets"),
                 "rings reset after an impossible record");
    append_count(line, nb_stats_get(stats, "sampler", "cpus_unwatched"), "CPUs not sampled");
}

static void append_files(struct line *line, const struct nb_stats *stats,
                         const struct nb_summary_hints *hints)
{
    const uint64_t uploaded = nb_stats_get(stats, "symbols", "uploaded");
    const uint64_t lacking = nb_stats_get(stats, "symbols", "without_symbols");
    const uint64_t failed = nb_stats_get(stats, "symbols", "failed");
    if (uploaded || lacking || failed)
        append(line, "; symbols: %" PRIu64 " uploaded, %" PRIu64 " lacking, %" PRIu64 " failed",
               uploaded, lacking, failed);
    append_count(line, nb_stats_get(stats, "stacks", "unreadable_files"), "unreadable files");
    append_count(line, nb_stats_get(stats, "stacks", "unread_mini_debug_infos"),
                 "MiniDebugInfo reads failed (a larger --memory may help)");
    if (overflows_of(stats, "executables") && hints->wanted_file_limit)
        append(line, "; too few files may be open, which cuts stacks short (run ulimit -n %u)",
               hints->wanted_file_limit);
}

static uint64_t truncated_for(const struct nb_stats *stats, enum nb_unwind_end reason)
{
    return nb_stats_get(stats, NB_TRUNCATED, nb_unwind_end_name(reason));
}

static bool would_more_memory_help(const struct nb_stats *stats,
                                   const struct nb_summary_hints *hints)
{
    /* The kernel's maps and the stack copy grow with the rings. */
    const bool needs_rings = nb_stats_get(stats, NB_DROPPED, "ring_full") ||
                             nb_stats_get(stats, "stacks", "untracked_tasks") ||
                             overflows_of(stats, "probed_threads") ||
                             overflows_of(stats, "heap_blocks") ||
                             2 * hints->cut_short > truncated_for(stats, NB_UNWIND_STACK_TOO_DEEP);
    bool needs_tables = nb_stats_get(stats, NB_DROPPED, "window_full") ||
                        nb_stats_get(stats, NB_DROPPED, "queue_full") ||
                        (overflows_of(stats, "executables") && !hints->wanted_file_limit &&
                         truncated_for(stats, NB_UNWIND_UNKNOWN_MAPPING));
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        needs_tables |= stats->incomplete[type].dropped > 0 && !lacks_stacks_by_design(stats, type);
    return needs_tables || (needs_rings && hints->rings_can_grow);
}

void nb_summary_log(const struct nb_stats *stats, const struct nb_summary_hints *hints)
{
    struct line line = {""};
    append_sample_counts(&line, stats);
    append_store(&line, stats);
    append_marks(&line, stats, hints);
    append_sampler(&line, stats);
    append_files(&line, stats, hints);
    append_count(&line, nb_log_skipped_lines(), "messages skipped while stderr was blocked");
    append(&line, "; memory %.1f MiB%s", (double)nb_stats_get(stats, NB_SHARES, NULL) / NB_MIB,
           would_more_memory_help(stats, hints) ? " (a larger --memory keeps more)" : "");
    nb_log("%s", line.text);
}

void nb_summary_log_events(const struct nb_tracing *tracing, const uint64_t totals[NB_EVENT_LIMIT])
{
    char label[NB_PROBE_LABEL_SIZE];
    for (size_t i = 0; nb_tracing_names_events(tracing) && i < tracing->event_count; i++) {
        nb_probe_label(&tracing->events[i], label);
        nb_log("%s: %" PRIu64, label, totals[i]);
    }
}
