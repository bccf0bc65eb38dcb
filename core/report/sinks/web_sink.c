/* The sink for --serve and --symbol-server-listen. */
#include "report/live_sinks.h"

/* The bytes that each part of the server adds to the default budget. */
#define FOR_PAGE (512 * NB_KIB)
#define FOR_STORE_ROUTES (1024 * NB_KIB)
#define FOR_SYMBOL_ROUTES (384 * NB_KIB)

struct web_sink {
    struct nb_web *web;     /* NULL if the sink is off */
    struct nb_stats *stats; /* for the page, under the lock of its live trees */
};

static bool size_web(const struct nb_report_config *config, struct nb_needs *needs)
{
    const bool has_page = nb_report_serves_page(config);
    const bool has_symbols = nb_report_serves_symbols(config);
    const size_t overhead = NB_WITH_SERVE
                                ? nb_web_overhead(&config->web, nb_report_has_store(config)) +
                                      nb_round_up(sizeof(struct nb_stats), NB_KIB)
                                : 0;
    nb_needs_add_share(needs, has_page || has_symbols,
                       has_page ? nb_view_share(config, overhead)
                                : (struct nb_share){"views", overhead, 0, 0});
    if (!has_page && !has_symbols)
        return false;
    needs->stack_bytes += nb_round_up(nb_web_stack_size(&config->web), needs->page_size);
    needs->extra_budget_bytes +=
        has_page * (FOR_PAGE + nb_report_has_store(config) * FOR_STORE_ROUTES) +
        has_symbols * FOR_SYMBOL_ROUTES;
    needs->code_parts |= 1U << NB_CODE_VIEWS | 1U << NB_CODE_FILES | 1U << NB_CODE_SPOOL |
                         has_symbols << NB_CODE_ZSTD;
    needs->files += NB_WEB_FILES + has_symbols * NB_SYMBOL_ROUTES_LIMIT;
    needs->details |= has_page ? NB_DETAIL_NAME | NB_DETAIL_BUILD_ID : 0;
    return true;
}

/* Replaces the server's counts, which its thread keeps raising. `web` may be NULL. */
static void set_connection_stats(const struct nb_web *web, struct nb_stats *stats)
{
    static const char *const names[] = {"answered", "refused", "cut_off"};
    const struct nb_http_server_counts *counts =
        web ? &web->http_server.counts : &(struct nb_http_server_counts){0};
    const uint64_t values[] = {counts->answered, counts->refused, counts->cut_off};
    for (size_t i = 0; i < NB_COUNT(names); i++) {
        nb_stats_count(stats, "server", names[i], 0);
        nb_stats_count(stats, "server", names[i],
                       values[i] - nb_stats_get(stats, "server", names[i]));
    }
}

/* Writes the latest stats. Runs on the server's thread. */
static void write_stats(void *self, bool for_prometheus, struct nb_writer *writer)
{
    const struct web_sink *sink = self;
    pthread_mutex_lock(&sink->web->viewer->live.lock);
    struct nb_stats stats = *sink->stats;
    pthread_mutex_unlock(&sink->web->viewer->live.lock);
    set_connection_stats(sink->web, &stats);
    (for_prometheus ? nb_stats_write_prometheus : nb_stats_write_json)(&stats, writer);
}

static bool open_web(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                     struct nb_error *error)
{
    struct web_sink *sink = self;
    const struct nb_report_config *config = context->config;
    const struct nb_viewer_setup viewer = {context->title,
                                           config->types,
                                           config->frequency_hz,
                                           config->refresh_ms,
                                           {config->store.path,
                                            {.to_ms = UINT64_MAX, .boots_back = NB_NONE},
                                            NB_SMALL_SCAN_MEMORY,
                                            {.keep = NB_KEEP_BOTH}},
                                           write_stats,
                                           sink};
    sink->stats = nb_arena_take(memory, sizeof(*sink->stats));
    sink->web = nb_web_new(memory, &config->web, &viewer, config->debug_folders);
    return nb_web_open(sink->web, error);
}

static bool start_web(void *self, int niceness)
{
    return nb_web_start(((struct web_sink *)self)->web, niceness);
}

static enum nb_write_result add_to_page(void *self, const struct nb_profile *profile,
                                        bool is_urgent)
{
    struct nb_viewer *viewer = ((struct web_sink *)self)->web->viewer;
    (void)is_urgent;
    if (viewer)
        nb_live_trees_add(&viewer->live, profile);
    return NB_WRITTEN;
}

static bool serve_file(void *self, const struct nb_named_file *file, bool is_urgent)
{
    struct nb_symbol_routes *routes = ((struct web_sink *)self)->web->symbol_routes;
    (void)is_urgent;
    if (routes)
        nb_symbol_routes_add(routes, file);
    return true;
}

static void keep_stats(void *self, const struct nb_stats *stats)
{
    const struct web_sink *sink = self;
    if (!sink->web->viewer)
        return;
    pthread_mutex_lock(&sink->web->viewer->live.lock);
    *sink->stats = *stats;
    pthread_mutex_unlock(&sink->web->viewer->live.lock);
}

static bool refresh_page(void *self, const struct nb_job *job)
{
    struct nb_viewer *viewer = ((struct web_sink *)self)->web->viewer;
    if (viewer)
        nb_live_trees_publish(&viewer->live, job->refreshed_types);
    return true;
}

static void add_web_stats(const void *self, struct nb_stats *stats)
{
    const struct nb_web *web = NB_WITH_SERVE ? ((const struct web_sink *)self)->web : NULL;
    set_connection_stats(web, stats);
    nb_view_add_stats(web && web->viewer ? &web->viewer->live : NULL, stats);
    nb_stats_table(stats, "shelved_files",
                   web && web->symbol_routes ? web->symbol_routes->gauge : (struct nb_gauge){0});
}

static void close_web(void *self)
{
    nb_web_close(((struct web_sink *)self)->web);
}

/* So that a build without the server links none of it. */
#define IF_BUILT(operation) (NB_WITH_SERVE ? (operation) : NULL)

const struct nb_sink_ops nb_web_sink = {
    sizeof(struct web_sink),
    .is_live = true,
    .size = size_web,
    .open = IF_BUILT(open_web),
    .start = IF_BUILT(start_web),
    .write = IF_BUILT(add_to_page),
    .add_file = IF_BUILT(serve_file),
    .flush = IF_BUILT(refresh_page),
    .stats = add_web_stats,
    .show_stats = IF_BUILT(keep_stats),
    .close = IF_BUILT(close_web),
};
