/* What the two live sinks share: the terminal view, and the agent's own server. Each has its own
 * thread. The reporter waits for that thread only while it copies a call tree. */
#pragma once

#include "report/sink.h"
#include "tui/tui.h"

/* The state of nb_tui_sink, for the agent's main loop. */
struct nb_tui_sink {
    struct nb_tui *tui; /* NULL if the sink is off */
};

extern const struct nb_sink_ops nb_tui_sink, nb_web_sink;

/* Returns a view's share: a call tree for each type, and one more for its thread's copy. */
static inline struct nb_share nb_view_share(const struct nb_report_config *config, size_t overhead)
{
    const size_t tree_bytes = NB_LEAST_CALL_TREE_SIZE + 12 * NB_KIB;
    return (struct nb_share){"views", overhead + (nb_types_count(config->types) + 1) * tree_bytes,
                             40, 256 * NB_MIB};
}

/* `live` may be NULL. */
static inline void nb_view_add_stats(const struct nb_live_trees *live, struct nb_stats *stats)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        nb_stats_table(stats, "view_nodes",
                       live ? live->trees.of[type].nodes.gauge : (struct nb_gauge){0});
        nb_stats_table(stats, "view_name_bytes",
                       live ? live->trees.of[type].names.gauge : (struct nb_gauge){0});
    }
}
