#include "web/store_routes.h"

#include "os/file.h"

#include <inttypes.h>

#define FILES_SIZE (NB_LEAST_CALL_TREE_FILES_SIZE + 2 * NB_KIB)
#define SERVICES_SIZE (12 * NB_KIB)

size_t nb_store_routes_size(void)
{
    return nb_round_up(sizeof(struct nb_store_routes), NB_ARENA_ALIGN) + nb_codec_size() +
           NB_SMALL_SCAN_MEMORY + FILES_SIZE + SERVICES_SIZE + NB_TIMELINE_MEMORY;
}

struct nb_store_routes *nb_store_routes_new(struct nb_arena *arena,
                                            const struct nb_store_source *source)
{
    struct nb_store_routes *routes = nb_arena_take(arena, sizeof(*routes));
    struct nb_arena for_files = nb_arena_split(arena, FILES_SIZE);
    routes->source = *source;
    routes->folder.fd = -1;
    routes->for_timeline = nb_arena_split(arena, NB_TIMELINE_MEMORY);
    nb_reader_init(&routes->reader, &routes->folder, nb_codec_new(arena), 0);
    routes->scan = nb_scan_new(arena, source->scan_size, &routes->reader);
    routes->scan->loader->options = source->options;
    nb_call_tree_files_init(&routes->files, &for_files);
    nb_string_set_init(&routes->services, arena, SERVICES_SIZE, NB_NARROW_LIMIT, 16);
    return routes;
}

void nb_store_routes_open(struct nb_store_routes *routes, struct nb_query *query)
{
    const struct nb_query *base = &routes->source.query;
    query->service = base->service ? base->service : query->service;
    query->from_ms = NB_MAX(query->from_ms, base->from_ms);
    query->to_ms = NB_MIN(query->to_ms, base->to_ms);
    query->boots_back = base->boots_back;
    if (!nb_folder_open(&routes->folder, routes->source.path))
        query->to_ms = 0;
}

void nb_store_routes_close(struct nb_store_routes *routes)
{
    nb_reader_close(&routes->reader);
    nb_close(&routes->folder.fd);
}

struct loading {
    struct nb_store_routes *routes;
    struct nb_call_tree *tree;
    struct nb_response *response;
};

static void add_samples(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    const struct loading *loading = context;
    struct nb_store_routes *routes = loading->routes;
    (void)header;
    nb_call_tree_add_profile(loading->tree, profile, nb_profile_all(profile), NULL, 1);
    routes->scan->is_stopped = !nb_response_has_client(loading->response);
}

void nb_store_routes_load(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *response)
{
    struct loading loading = {routes, tree, response};
    tree->files = &routes->files;
    nb_scan_run(routes->scan, query, (struct nb_scan_visitor){add_samples, .context = &loading});
}

static void add_window(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header)
{
    struct nb_extent *extent = context;
    const uint64_t start_ms = nb_boot_wall_ms(&header->boot, profile->start_ns / NB_NS_PER_MS);
    extent->from_ms = NB_MIN(extent->from_ms, start_ms);
    extent->to_ms = NB_MAX(extent->to_ms, start_ms + profile->duration_ms);
}

void nb_store_routes_write_windows(struct nb_store_routes *routes, const struct nb_query *query,
                                   struct nb_writer *writer)
{
    struct nb_extent extent = {.from_ms = UINT64_MAX};
    nb_scan_run(
        routes->scan, query,
        (struct nb_scan_visitor){add_window, &extent, .skips_stacks = true, .is_over_time = true});
    nb_writer_format(writer, "{\"from_ms\":%" PRIu64 ",\"to_ms\":%" PRIu64 "}\n",
                     NB_MIN(extent.from_ms, extent.to_ms), extent.to_ms);
}
