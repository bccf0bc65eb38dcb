/* Completes the collector's stats with those of the reporter and of each sink. */
#include "base/log.h"
#include "report/sinks.h"

/* Counts the part of the window that the primary sink has yet to take. CPU samples there are
 * pending. Totals are not counted until they have names, since some may then be merged. */
static void add_unwritten(const struct nb_sinks *sinks, struct nb_stats *stats,
                          uint64_t *uncounted_totals)
{
    const struct nb_window *window = sinks->job.window;
    if (!window || sinks->primary->is_done)
        return;
    const uint32_t first_total =
        NB_MAX(nb_window_range_of(window, NB_TYPE_CPU).count, sinks->primary->next_sample);
    nb_stats_level(stats, "samples", "pending", first_total - sinks->primary->next_sample);
    *uncounted_totals +=
        NB_MAX(nb_window_range_of(window, NB_TYPE_WAIT).first, first_total) - first_total;
}

static void add_incident_stats(const struct nb_incident_log *log, struct nb_stats *stats)
{
    const struct nb_incident_counts counts = log ? log->counts : (struct nb_incident_counts){0};
    nb_stats_count(stats, "incidents", "lost", counts.failed);
    nb_stats_count(stats, "incidents", "recorded", counts.recorded);
    nb_stats_count(stats, "incidents", "repeats", counts.repeats);
    nb_stats_count(stats, "incidents", "expired", counts.expired);
    nb_stats_count(stats, "incidents", "sent", counts.sent);
    nb_stats_count(stats, "incidents", "refused", counts.refused);
}

void nb_sinks_gather_stats(const struct nb_sinks *sinks, struct nb_stats *stats)
{
    const struct nb_sink_context *context = &sinks->context;
    const struct nb_sink *primary = sinks->primary;
    const uint64_t samples = primary->ops->counts_own_samples ? 0 : primary->samples;
    uint64_t uncounted_totals = sinks->combined;
    *stats = sinks->job.stats;
    add_unwritten(sinks, stats, &uncounted_totals);
    nb_stats_subtract(stats, "samples", "taken", uncounted_totals);
    nb_stats_subtract(stats, "samples", "totals", uncounted_totals);
    nb_stats_count(stats, "samples", "delivered", primary->has_failed ? 0 : samples);
    nb_stats_count(stats, NB_DROPPED, "write_failed", primary->has_failed ? samples : 0);
    nb_stats_count(stats, NB_DROPPED, context->config->exports ? "export_failed" : "write_failed",
                   sinks->too_large);
    nb_stats_count(stats, "stacks", "dropped", sinks->without_stack);
    nb_stats_count(stats, "stacks", "unread_mini_debug_infos",
                   context->symbolizer.unread_mini_debug_infos);
    nb_stats_count(stats, "", "skipped_log_lines", nb_log_skipped_lines());
    nb_stats_table(stats, "reporter_heap_bytes", sinks->heap->gauge);
    nb_stats_table(stats, "name_bytes", context->symbolizer.string_table.strings.gauge);
    nb_stats_table(stats, "named_addresses", context->symbolizer.cache.gauge);
    nb_stats_table(stats, "profile_functions", context->profile.locations.gauge);
    nb_stats_table(stats, "profile_nodes", context->profile.nodes.gauge);
    add_incident_stats(context->incident_log, stats);
    memcpy(stats->incomplete, sinks->incomplete, sizeof(stats->incomplete));
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (sink->ops->stats)
            sink->ops->stats(sink->self, stats);
    }
}

void nb_sinks_show_stats(const struct nb_sinks *sinks, const struct nb_sink *sink)
{
    struct nb_stats stats;
    if (!sink->is_on || !sink->ops->show_stats)
        return;
    nb_sinks_gather_stats(sinks, &stats);
    sink->ops->show_stats(sink->self, &stats);
}
