#include "report/views.h"

#include <errno.h>

#define LEAST_TREE (NB_LEAST_CALL_TREE_SIZE + 12 * NB_KIB)

/* What each adds to the default budget. */
#define FOR_TUI (512 * NB_KIB)
#define FOR_VIEWER (512 * NB_KIB)
#define FOR_HISTORY (1024 * NB_KIB)
#define FOR_SYMBOLS (384 * NB_KIB)

static bool has_web(const struct nb_config *config)
{
    return nb_config_serves(config) || nb_config_serves_symbols(config);
}

static struct nb_tui *tui_of(const struct nb_views *views)
{
    return NB_WITH_TUI ? views->tui : NULL;
}

static struct nb_web *web_of(const struct nb_views *views)
{
    return NB_WITH_SERVE ? views->web : NULL;
}

/* ---- What they need ---- */

static size_t overhead_of_tui(const struct nb_config *config)
{
    return nb_config_has_tui(config) ? nb_tui_overhead() : 0;
}

static size_t overhead_of_web(const struct nb_config *config)
{
    return has_web(config) ? nb_web_overhead(&config->web, nb_config_stores(config)) +
                                 nb_round_up(sizeof(struct nb_stats), NB_KIB)
                           : 0;
}

static size_t view_count(const struct nb_config *config)
{
    return (size_t)nb_config_has_tui(config) + nb_config_serves(config);
}

size_t nb_views_least_size(const struct nb_config *config)
{
    size_t trees = view_count(config) * (nb_types_count(nb_config_types(config)) + 1);
    return overhead_of_tui(config) + overhead_of_web(config) + trees * LEAST_TREE;
}

size_t nb_views_extra_budget(const struct nb_config *config)
{
    return nb_config_has_tui(config) * FOR_TUI +
           nb_config_serves(config) * (FOR_VIEWER + nb_config_stores(config) * FOR_HISTORY) +
           nb_config_serves_symbols(config) * FOR_SYMBOLS;
}

size_t nb_views_stack_size(const struct nb_config *config, size_t page_size)
{
    return (nb_config_has_tui(config) ? nb_round_up(NB_TUI_STACK_SIZE, page_size) : 0) +
           (has_web(config) ? nb_round_up(nb_web_stack_size(&config->web), page_size) : 0);
}

uint32_t nb_views_files(const struct nb_config *config)
{
    return nb_config_has_tui(config) * NB_TUI_FILES + has_web(config) * NB_WEB_FILES +
           nb_config_serves_symbols(config) * NB_SYMBOL_ROUTES_LIMIT;
}

/* ---- Setting up ---- */

static void count_connections(const struct nb_web *web, struct nb_stats *stats)
{
    const struct nb_http_server_counts *counts = &web->http_server.counts;
    stats->served = (struct nb_served_stats){counts->answered, counts->refused, counts->cut_off};
}

/* On the server's thread. */
static void write_stats(void *context, bool as_metrics, struct nb_writer *writer)
{
    const struct nb_views *views = context;
    pthread_mutex_t *lock = &views->web->viewer->live.lock;
    pthread_mutex_lock(lock);
    struct nb_stats stats = *views->stats;
    pthread_mutex_unlock(lock);
    count_connections(views->web, &stats);
    nb_stats_write(&stats, views->plan, as_metrics, writer);
}

void nb_views_init(struct nb_views *views, struct nb_arena *arena, const struct nb_config *config,
                   const struct nb_plan *plan, const char *title)
{
    struct nb_live_trees **live = views->lives;
    *views = (struct nb_views){config, .plan = plan};
    if (nb_config_has_tui(config)) {
        size_t for_trees = arena->left - overhead_of_tui(config) - overhead_of_web(config);
        struct nb_arena part =
            nb_arena_split(arena, overhead_of_tui(config) + for_trees / view_count(config));
        views->tui = nb_tui_new(&part, nb_config_types(config), config->update_mode, title);
        views->tui->status.memory_bytes = nb_plan_sum(plan, 0);
        *live++ = &views->tui->live;
    }
    if (has_web(config)) {
        struct nb_viewer_setup viewer = {title,
                                         nb_config_types(config),
                                         config->frequency_hz,
                                         config->refresh_ms,
                                         config->store.path,
                                         write_stats,
                                         views};
        views->stats = nb_arena_take(arena, sizeof(*views->stats));
        views->web = nb_web_new(arena, &config->web, &viewer, config->debug_folders);
        *live = views->web->viewer ? &views->web->viewer->live : NULL;
    }
}

static bool fail_to_start(struct nb_error *error)
{
    return NB_FAIL(error, "cannot start a view's thread: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

bool nb_views_open(struct nb_views *views, struct nb_terminal *terminal, struct nb_error *error)
{
    return (!web_of(views) || nb_web_open(views->web, error)) &&
           (!tui_of(views) || nb_tui_open(views->tui, terminal) || fail_to_start(error));
}

bool nb_views_start(struct nb_views *views, int niceness, struct nb_error *error)
{
    if (nb_config_serves(views->config))
        nb_log("serving http://%s/", views->config->web.viewer.text);
    return ((!web_of(views) || nb_web_start(views->web, niceness)) &&
            (!tui_of(views) || nb_tui_start(views->tui, niceness))) ||
           fail_to_start(error);
}

int nb_views_quit_fd(const struct nb_views *views)
{
    return tui_of(views) ? views->tui->quit_fd : -1;
}

void nb_views_leave_terminal(struct nb_views *views)
{
    if (tui_of(views))
        nb_tui_stop(views->tui);
}

void nb_views_close(struct nb_views *views)
{
    if (tui_of(views))
        nb_tui_close(views->tui);
    if (web_of(views))
        nb_web_close(views->web);
}

/* ---- Feeding them ---- */

void nb_views_begin(struct nb_views *views, const struct nb_window *window, uint32_t first)
{
    for (struct nb_live_trees *const *live = views->lives; *live; live++)
        pthread_mutex_lock(&(*live)->lock);
    if (tui_of(views))
        nb_live_trees_add_processes(&views->tui->live, window, first);
}

void nb_views_add(struct nb_views *views, const struct nb_profile *profile)
{
    for (struct nb_live_trees *const *live = views->lives; *live; live++)
        nb_live_trees_add(*live, profile);
}

void nb_views_end(struct nb_views *views, uint32_t types, const struct nb_stats *stats,
                  bool has_ended)
{
    if (views->stats)
        *views->stats = *stats;
    if (tui_of(views))
        views->tui->status = (struct nb_run_status){stats->duration_ns, nb_stats_dropped(stats),
                                                    nb_plan_sum(views->plan, 0), has_ended};
    for (struct nb_live_trees *const *live = views->lives; *live; live++) {
        nb_live_trees_publish(*live, types);
        pthread_mutex_unlock(&(*live)->lock);
    }
    if (tui_of(views) && (types & ~NB_SNAPSHOT_TYPES))
        nb_tui_refresh(views->tui);
}

void nb_views_serve_file(struct nb_views *views, const struct nb_named_file *file)
{
    if (web_of(views) && views->web->symbol_routes)
        nb_symbol_routes_add(views->web->symbol_routes, file);
}

void nb_views_update_stats(const struct nb_views *views, struct nb_stats *stats)
{
    for (struct nb_live_trees *const *live = views->lives; *live; live++)
        nb_stats_add_trees(stats, NB_GAUGE_VIEW_NODES, &(*live)->trees);
    if (web_of(views))
        count_connections(views->web, stats);
    if (web_of(views) && views->web->symbol_routes)
        stats->gauges[NB_GAUGE_SHELVED_FILES] = views->web->symbol_routes->gauge;
}
