#include "web/viewer_routes.h"

#include "base/option_values.h"
#include "base/timestamp.h"
#include "os/clock.h"
#include "render/formats.h"

#include <inttypes.h>
#include <stdio.h>

#define JSON "application/json"
#define DOWNLOAD "/profile."

size_t nb_viewer_overhead(bool has_store)
{
    return nb_round_up(sizeof(struct nb_viewer), NB_KIB) + NB_GZIP_MEMORY +
           NB_LEAST_CALL_TREE_FILES_SIZE +
           (NB_WITH_STORE && has_store ? nb_store_routes_size() : 0);
}

struct nb_viewer *nb_viewer_new(struct nb_arena *arena, const struct nb_viewer_setup *setup)
{
    struct nb_viewer *viewer = nb_arena_take(arena, sizeof(*viewer));
    viewer->setup = *setup;
    viewer->start_ns = nb_clock_now_ns();
    nb_gzip_init(&viewer->gzip, arena);
    if (NB_WITH_STORE && setup->store.path)
        viewer->store_routes = nb_store_routes_new(arena, &setup->store);
    struct nb_arena for_copy = nb_arena_split(arena, (arena->left - NB_LEAST_CALL_TREE_FILES_SIZE) /
                                                         (nb_types_count(setup->types) + 1));
    nb_call_tree_init(&viewer->copy, &for_copy);
    nb_live_trees_init(&viewer->live, arena, setup->types, NB_UPDATE_ACCUMULATE, true);
    return viewer;
}

static bool has_store_routes(const struct nb_viewer *viewer)
{
    return NB_WITH_STORE && viewer->store_routes;
}

struct filter {
    struct nb_viewer *viewer;
    struct nb_response *response;
    struct nb_query query;
    bool is_stored; /* read from the store, and not from the live call trees */
    char service[NB_NAME_SIZE];
};

static bool read_timestamp(struct filter *filter, const char *name, uint64_t *timestamp_ms,
                           struct nb_error *error)
{
    char text[64];
    if (!nb_request_parameter(filter->response->request, name, text, sizeof(text)))
        return true;
    filter->is_stored = true;
    return nb_timestamp_parse(text, nb_clock_to_wall_ns(nb_clock_now_ns()) / NB_NS_PER_MS,
                              timestamp_ms, error);
}

/* Parses the query parameters. If one is invalid, sends an error and returns false. Otherwise it
 * opens any store. */
static bool read_filter(struct nb_viewer *viewer, struct nb_response *response,
                        struct filter *filter)
{
    struct nb_error error;
    char text[32];
    uint64_t type = (uint64_t)__builtin_ctz(viewer->setup.types);
    *filter =
        (struct filter){viewer, response, .query = {.to_ms = UINT64_MAX, .boots_back = NB_NONE},
                        .is_stored = !viewer->setup.write_stats};
    if (nb_request_parameter(response->request, "service", filter->service,
                             sizeof(filter->service)))
        filter->query.service = filter->service;
    bool is_valid = (!nb_request_parameter(response->request, "type", text, sizeof(text)) ||
                     nb_value_choice(text, NB_TYPE_CHOICES(""), &type, &error)) &&
                    (!nb_type_is_level(type) ||
                     NB_FAIL(&error, "that type has no stacks; use nanobee query")) &&
                    read_timestamp(filter, "from", &filter->query.from_ms, &error) &&
                    read_timestamp(filter, "to", &filter->query.to_ms, &error) &&
                    (filter->query.from_ms < filter->query.to_ms ||
                     NB_FAIL(&error, "from is not before to; swap them")) &&
                    (!filter->is_stored || has_store_routes(viewer) ||
                     NB_FAIL(&error, "a range needs a store; start nanobee with --store"));
    filter->query.types = is_valid ? 1U << type : 0;
    if (!is_valid)
        nb_response_refuse(response, 400, error.message);
    else if (has_store_routes(viewer))
        nb_store_routes_open(viewer->store_routes, &filter->query);
    return is_valid;
}

static struct nb_call_tree *load_tree(void *context, enum nb_type type)
{
    const struct filter *filter = context;
    struct nb_viewer *viewer = filter->viewer;
    struct nb_query query = filter->query;
    query.types = 1U << type;
    nb_call_tree_clear(&viewer->copy);
    viewer->copy.type = type;
    viewer->copy.files = &viewer->live.trees.files;
    if (NB_WITH_STORE && filter->is_stored) {
        nb_store_routes_load(viewer->store_routes, &query, &viewer->copy, filter->response);
    } else if (nb_types_have(viewer->setup.types, type)) {
        pthread_mutex_lock(&viewer->live.lock);
        nb_call_tree_copy_branch(&viewer->copy, &viewer->live.trees.of[type], query.service);
        pthread_mutex_unlock(&viewer->live.lock);
    }
    return &viewer->copy;
}

/* Returns the sample rate of the tree that was last loaded. */
static uint32_t frequency_of(const struct filter *filter)
{
    const struct nb_viewer *viewer = filter->viewer;
    return NB_WITH_STORE && filter->is_stored
               ? nb_scan_frequency_hz(&viewer->store_routes->scan->counts,
                                      viewer->setup.frequency_hz)
               : viewer->setup.frequency_hz;
}

static void get_page(struct nb_viewer *viewer, struct nb_response *response)
{
    bool accepts_gzip = response->request->accepts_gzip;
    nb_response_begin(response, 200, "text/html; charset=utf-8",
                      accepts_gzip ? "Content-Encoding: gzip\r\n" : "");
    if (accepts_gzip)
        nb_writer_put(&response->writer, nb_page_gzip, (size_t)(nb_page_gzip_end - nb_page_gzip));
    else
        nb_render_page(&viewer->gzip, &response->writer);
}

/* Collects the service names of all the live call trees in `copy`, which removes duplicates. */
static void list_services(struct nb_viewer *viewer)
{
    nb_call_tree_clear(&viewer->copy);
    pthread_mutex_lock(&viewer->live.lock);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        const struct nb_call_tree *tree = &viewer->live.trees.of[type];
        for (uint32_t id = 0; id < tree->nodes.count; id++) {
            const struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
            if (node->parent == NB_CALL_TREE_TOP)
                nb_call_tree_add(
                    &viewer->copy,
                    (struct nb_call_tree_name[]){nb_call_tree_name_of(tree, node->name)}, 1, 1);
        }
    }
    pthread_mutex_unlock(&viewer->live.lock);
}

static void get_state(struct nb_viewer *viewer, struct nb_response *response)
{
    const struct nb_viewer_setup *setup = &viewer->setup;
    struct nb_writer *writer = &response->writer;
    list_services(viewer);
    nb_response_begin(response, 200, JSON, "");
    nb_writer_format(writer,
                     "{\"run\":\"%" PRIx64 "\",\"frequency_hz\":%u,\"refresh_ms\":%" PRIu64
                     ",\"has_store\":%s,\"title\":",
                     viewer->start_ns, setup->frequency_hz, setup->refresh_ms,
                     has_store_routes(viewer) ? "true" : "false");
    nb_render_json_text(writer, setup->title, "");
    nb_writer_text(writer, ",\"types\":");
    nb_render_json_types(writer, setup->types);
    nb_writer_text(writer, ",\"services\":[");
    for (uint32_t id = NB_CALL_TREE_DROPPED + 1; id < viewer->copy.names.count; id++) {
        nb_writer_text(writer, id > NB_CALL_TREE_DROPPED + 1 ? "," : "");
        nb_render_json_text(writer, nb_call_tree_name_of(&viewer->copy, id).text, "");
    }
    nb_writer_text(writer, "],\"stats\":");
    if (setup->write_stats)
        setup->write_stats(setup->context, false, writer);
    else
        nb_writer_text(writer, "null");
    nb_writer_text(writer, "}\n");
}

static void get_metrics(struct nb_viewer *viewer, struct nb_response *response)
{
    nb_response_begin(response, 200, "text/plain; version=0.0.4; charset=utf-8", "");
    viewer->setup.write_stats(viewer->setup.context, true, &response->writer);
}

static void get_tree(struct nb_viewer *viewer, struct nb_response *response)
{
    struct filter filter;
    if (!read_filter(viewer, response, &filter) || !nb_response_begin(response, 200, JSON, ""))
        return;
    struct nb_call_tree *tree = load_tree(&filter, (enum nb_type)__builtin_ctz(filter.query.types));
    nb_render_tree(tree, frequency_of(&filter),
                   filter.is_stored && viewer->store_routes->scan->counts.has_mixed_rates,
                   &response->writer);
}

static void get_from_store(struct nb_viewer *viewer, struct nb_response *response,
                           bool wants_timeline)
{
    struct filter filter;
    if (!has_store_routes(viewer)) {
        nb_response_refuse(response, 404, "there is no store; start nanobee with --store");
        return;
    }
    if (!read_filter(viewer, response, &filter) || !nb_response_begin(response, 200, JSON, ""))
        return;
    nb_call_tree_clear(&viewer->copy);
    if (wants_timeline)
        nb_store_routes_write_timeline(viewer->store_routes, filter.query, &viewer->copy, response);
    else
        nb_store_routes_write_windows(viewer->store_routes, &filter.query, &response->writer);
}

static struct nb_view view_of(struct filter *filter, const struct nb_format *format)
{
    struct nb_viewer *viewer = filter->viewer;
    const struct nb_query *query = &filter->query;
    uint32_t others = !format->holds_all_types ? 0
                      : NB_WITH_STORE && filter->is_stored
                          ? nb_query_types(&viewer->store_routes->reader, query)
                          : viewer->setup.types;
    const bool needs_rate = filter->is_stored && nb_types_have(query->types | others, NB_TYPE_CPU);
    if (needs_rate) /* a file gives its sample rate before its samples */
        load_tree(filter, NB_TYPE_CPU);
    struct nb_view view = {
        .title = viewer->setup.title,
        .frequency_hz = needs_rate ? frequency_of(filter) : viewer->setup.frequency_hz,
        .types = query->types | others,
        .tree_of = load_tree,
        .context = filter,
        .gzip = &viewer->gzip,
        .shown_type = (enum nb_type)__builtin_ctz(query->types),
    };
    if (!filter->is_stored) {
        view.start_ns = nb_clock_to_wall_ns(viewer->start_ns);
        view.duration_ns = nb_clock_now_ns() - viewer->start_ns;
    } else if (query->from_ms > 0 && query->from_ms < query->to_ms && query->to_ms < UINT64_MAX) {
        view.start_ns = query->from_ms * NB_NS_PER_MS;
        view.duration_ns = (query->to_ms - query->from_ms) * NB_NS_PER_MS;
    }
    return view;
}

static void get_download(struct nb_viewer *viewer, struct nb_response *response)
{
    struct nb_error error;
    struct filter filter;
    char text[96];
    snprintf(text, sizeof(text), "%.*s", (int)NB_MIN(nb_request_path_size(response->request), 40),
             response->request->target);
    const struct nb_format *format = nb_format_of(text, &error);
    if (!format) {
        nb_response_refuse(response, 404,
                           "there is no such format; ask for /profile.folded, .svg, "
                           ".json, .html or .pb.gz");
        return;
    }
    snprintf(text, sizeof(text), "Content-Disposition: attachment; filename=\"profile%s\"\r\n",
             format->ending);
    if (!read_filter(viewer, response, &filter) ||
        !nb_response_begin(response, 200, format->media_type, text))
        return;
    if (has_store_routes(viewer))
        nb_string_table_clear(&viewer->store_routes->files);
    struct nb_view view = view_of(&filter, format);
    format->render(&view, &response->writer);
}

void nb_viewer_respond(void *context, struct nb_response *response)
{
    struct nb_viewer *viewer = context;
    const struct nb_request *request = response->request;
    if (nb_request_is_for(request, "/"))
        get_page(viewer, response);
    else if (nb_request_is_for(request, "/api/state"))
        get_state(viewer, response);
    else if (nb_request_is_for(request, "/api/tree"))
        get_tree(viewer, response);
    else if (nb_request_is_for(request, "/api/timeline"))
        get_from_store(viewer, response, true);
    else if (nb_request_is_for(request, "/api/windows"))
        get_from_store(viewer, response, false);
    else if (nb_request_is_for(request, "/metrics") && viewer->setup.write_stats)
        get_metrics(viewer, response);
    else if (strncmp(request->target, DOWNLOAD, strlen(DOWNLOAD)) == 0)
        get_download(viewer, response);
    else
        nb_response_refuse(response, 404, "there is no such route");
    if (has_store_routes(viewer))
        nb_store_routes_close(viewer->store_routes);
}
