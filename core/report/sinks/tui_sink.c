/* The sink for --tui. */
#include "report/live_sinks.h"

#include <errno.h>

#define EXTRA_BUDGET (512 * NB_KIB) /* what --tui adds to the default budget */

static struct nb_tui *tui_of(const void *self)
{
    return ((const struct nb_tui_sink *)self)->tui;
}

static bool size_tui(const struct nb_report_config *config, struct nb_needs *needs)
{
    const bool is_on = nb_report_has_tui(config);
    nb_needs_add_share(needs, is_on, nb_view_share(config, NB_WITH_TUI ? nb_tui_overhead() : 0));
    if (is_on) {
        needs->stack_bytes += nb_round_up(NB_TUI_STACK_SIZE, needs->page_size);
        needs->extra_budget_bytes += EXTRA_BUDGET;
        needs->code_parts |= 1U << NB_CODE_VIEWS | 1U << NB_CODE_FILES;
        needs->files += NB_TUI_FILES;
        needs->attributes |= 1U << NB_EXECUTABLE_NAME | 1U << NB_PROCESS_ID | 1U << NB_SCRIPT_NAME;
        needs->details |= NB_DETAIL_NAME;
    }
    return is_on;
}

static bool open_tui(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                     struct nb_error *error)
{
    struct nb_tui *tui =
        nb_tui_new(memory, context->config->types, context->config->update_mode, context->title);
    ((struct nb_tui_sink *)self)->tui = tui;
    return nb_tui_open(tui, context->terminal) ||
           NB_FAIL(error, "cannot start a view's thread: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

static bool start_tui(void *self, int niceness)
{
    return nb_tui_start(tui_of(self), niceness);
}

static enum nb_write_result add_to_tui(void *self, const struct nb_profile *profile, bool is_urgent)
{
    (void)is_urgent;
    nb_live_trees_add(&tui_of(self)->live, profile);
    return NB_WRITTEN;
}

static void show_status(void *self, const struct nb_stats *stats)
{
    struct nb_tui *tui = tui_of(self);
    pthread_mutex_lock(&tui->live.lock);
    tui->status =
        (struct nb_run_status){nb_stats_get(stats, "", "duration_ms") * NB_NS_PER_MS,
                               nb_stats_get(stats, NB_DROPPED, NULL),
                               .memory_bytes = (size_t)nb_stats_get(stats, NB_SHARES, NULL)};
    pthread_mutex_unlock(&tui->live.lock);
}

static bool refresh_tui(void *self, const struct nb_job *job)
{
    struct nb_tui *tui = tui_of(self);
    pthread_mutex_lock(&tui->live.lock);
    tui->status.has_ended = job->flush == NB_FLUSH_LAST;
    pthread_mutex_unlock(&tui->live.lock);
    nb_live_trees_publish(&tui->live, job->refreshed_types);
    if (job->refreshed_types & ~nb_snapshot_types())
        nb_tui_refresh(tui);
    return true;
}

static void add_tui_stats(const void *self, struct nb_stats *stats)
{
    nb_view_add_stats(tui_of(self) ? &tui_of(self)->live : NULL, stats);
}

static void close_tui(void *self)
{
    nb_tui_close(tui_of(self));
}

/* So that a build without the view links none of it. */
#define IF_BUILT(operation) (NB_WITH_TUI ? (operation) : NULL)

const struct nb_sink_ops nb_tui_sink = {
    sizeof(struct nb_tui_sink),
    .is_live = true,
    .size = size_tui,
    .open = IF_BUILT(open_tui),
    .start = IF_BUILT(start_tui),
    .write = IF_BUILT(add_to_tui),
    .flush = IF_BUILT(refresh_tui),
    .stats = add_tui_stats,
    .show_stats = IF_BUILT(show_status),
    .close = IF_BUILT(close_tui),
};
