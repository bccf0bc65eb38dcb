#include "web/store_routes.h"

#include "incident/describe.h"
#include "os/file.h"
#include "render/formats.h"

#include <inttypes.h>

#define FILES_SIZE (NB_LEAST_CALL_TREE_FILES_SIZE + 2 * NB_KIB)
#define SERVICES_SIZE (12 * NB_KIB)

size_t nb_store_routes_size(void)
{
    return nb_round_up(sizeof(struct nb_store_routes), NB_ARENA_ALIGN) + nb_codec_size() +
           NB_SMALL_SCAN_MEMORY + FILES_SIZE + SERVICES_SIZE;
}

struct nb_store_routes *nb_store_routes_new(struct nb_arena *arena, const char *path)
{
    struct nb_store_routes *routes = nb_arena_take(arena, sizeof(*routes));
    struct nb_arena for_files = nb_arena_split(arena, FILES_SIZE);
    routes->path = path;
    nb_reader_init(&routes->reader, &routes->folder, nb_codec_new(arena), 0);
    routes->scan = nb_scan_new(arena, NB_SMALL_SCAN_MEMORY, &routes->reader);
    nb_call_tree_files_init(&routes->files, &for_files);
    nb_string_set_init(&routes->services, arena, SERVICES_SIZE, NB_NARROW_LIMIT, 16);
    return routes;
}

uint32_t nb_store_routes_types(struct nb_store_routes *routes)
{
    struct nb_partition_index *index = &routes->scan->partition_index;
    uint32_t types = 0;
    if (!nb_folder_open(&routes->folder, routes->path))
        return 0;
    for (uint32_t number = 0; (number = nb_folder_after(&routes->folder, number));) {
        if (!nb_reader_open(&routes->reader, number))
            continue;
        nb_partition_index_read(index, &routes->reader);
        for (uint32_t i = 0; i < index->count; i++)
            types |= nb_key_types(index->chains[i].key);
    }
    nb_reader_close(&routes->reader);
    nb_close(&routes->folder.fd);
    return types & ~nb_level_types();
}

struct loading {
    struct nb_scan *scan;
    struct nb_call_tree *tree;
    struct nb_response *response;
};

static void add_samples(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    const struct loading *loading = context;
    (void)header;
    nb_call_tree_add_profile(loading->tree, profile, nb_profile_all(profile), NULL, 1);
    loading->scan->is_stopped = !nb_response_has_client(loading->response);
}

void nb_store_routes_load(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *response)
{
    struct loading loading = {routes->scan, tree, response};
    tree->files = &routes->files;
    if (nb_folder_open(&routes->folder, routes->path))
        nb_scan_run(routes->scan, query, (struct nb_scan_visitor){add_samples, &loading});
    nb_close(&routes->folder.fd);
}

/* ---- The timeline, which reads only the headers of records ---- */

struct timeline {
    struct nb_store_routes *routes;
    struct nb_query query;
    struct nb_segment_iterator segments;
    uint32_t types;
    float bars[NB_TIMELINE_BARS];
};

/* Narrows the query to the times that the store covers. Boots whose clock was never set lie in
 * 1970, so only boots that are dated, or undated, like the latest boot count. */
static void narrow_to_store(struct timeline *timeline)
{
    struct nb_partition_index *index = &timeline->routes->scan->partition_index;
    const struct nb_boot *boot = &timeline->segments.header.boot;
    uint64_t from_ms = UINT64_MAX;
    uint64_t to_ms = 0;
    bool is_dated = false;
    for (nb_segment_iterator_start(&timeline->segments, &timeline->routes->reader, &timeline->query,
                                   true);
         nb_segment_iterator_next(&timeline->segments);) {
        nb_partition_index_read(index, &timeline->routes->reader);
        is_dated = to_ms == 0 ? boot->is_dated : is_dated;
        if (index->count > 0 && boot->is_dated == is_dated) {
            from_ms = NB_MIN(from_ms, nb_boot_wall_ms(boot, index->start_ms));
            to_ms = NB_MAX(to_ms, nb_boot_wall_ms(boot, index->end_ms));
        }
    }
    timeline->query.to_ms = NB_MIN(timeline->query.to_ms, to_ms);
    timeline->query.from_ms =
        NB_MIN(NB_MAX(timeline->query.from_ms, from_ms), timeline->query.to_ms);
}

/* Spreads the record's samples evenly over the bars that its time span covers. */
static void add_record(struct timeline *timeline, const struct nb_record *record)
{
    const struct nb_query *query = &timeline->query;
    double bar_ms = (double)(query->to_ms - query->from_ms) / NB_TIMELINE_BARS;
    double start_ms = (double)nb_boot_wall_ms(&timeline->segments.header.boot, record->start_ms);
    double start = (start_ms - (double)query->from_ms) / bar_ms;
    double end = start + record->duration_ms / bar_ms;
    for (size_t bar = (size_t)NB_MIN(NB_MAX(start, 0), NB_TIMELINE_BARS);
         bar < NB_TIMELINE_BARS && (double)bar < end && start < end; bar++)
        timeline->bars[bar] += (float)(record->count / (end - start) *
                                       (NB_MIN(end, (double)bar + 1) - NB_MAX(start, (double)bar)));
}

/* Adds one partition's records. For another service than the query's, only notes its name. */
static void add_chain(struct timeline *timeline, struct nb_chain chain)
{
    const struct nb_query *query = &timeline->query;
    struct nb_record record = {.key = chain.key, .previous = chain.last};
    while (
        nb_reader_follow_samples(&timeline->routes->reader, &record) &&
        !nb_segment_iterator_is_past(&timeline->segments, record.start_ms + record.duration_ms)) {
        nb_string_set_intern(&timeline->routes->services, record.service);
        timeline->types |= 1U << record.type;
        if (query->service && strcmp(query->service, record.service) != 0)
            return;
        if (nb_types_have(query->types, record.type))
            add_record(timeline, &record);
    }
}

static void scan_timeline(struct timeline *timeline)
{
    struct nb_partition_index *index = &timeline->routes->scan->partition_index;
    narrow_to_store(timeline);
    for (nb_segment_iterator_start(&timeline->segments, &timeline->routes->reader, &timeline->query,
                                   true);
         nb_segment_iterator_next(&timeline->segments) &&
         timeline->query.from_ms < timeline->query.to_ms;) {
        nb_partition_index_read(index, &timeline->routes->reader);
        for (uint32_t i = 0;
             !nb_segment_iterator_is_past(&timeline->segments, index->end_ms) && i < index->count;
             i++) {
            if (!(nb_key_types(index->chains[i].key) & nb_level_types()))
                add_chain(timeline, index->chains[i]);
        }
    }
    nb_reader_close(&timeline->routes->reader);
}

/* An incident may come after the last sample, so only the range's start is the narrowed one. */
static void write_incidents(struct nb_store_routes *routes, uint64_t from_ms, uint64_t to_ms,
                            struct nb_writer *writer)
{
    struct nb_incident incident;
    struct nb_boot boot = {0};
    char text[NB_SUMMARY_SIZE];
    const char *comma = "";
    if (!nb_incident_files_open(&routes->incidents, &routes->folder))
        return;
    for (uint32_t id = 0; (id = nb_folder_after(&routes->incidents.folder, id));) {
        if (!nb_incident_files_read(&routes->incidents, id, &incident))
            continue;
        nb_incident_correct_clock(&incident, &routes->reader, &boot);
        const uint64_t time_ms = nb_incident_wall_ms(&incident);
        if (NB_MAX(time_ms, incident.state.last_ms) < from_ms || time_ms >= to_ms)
            continue;
        nb_writer_format(
            writer,
            "%s{\"id\":%u,\"time_ms\":%" PRIu64 ",\"kind\":\"%s\",\"count\":%u,\"summary\":", comma,
            id, time_ms, nb_incident_kind_name(incident.kind), incident.state.count);
        nb_render_json_text(writer, nb_incident_summary(&incident, NB_NO_NAMER, text), "");
        nb_writer_text(writer, "}");
        comma = ",";
    }
    nb_close(&routes->incidents.folder.fd);
}

void nb_store_routes_write_timeline(struct nb_store_routes *routes, struct nb_query query,
                                    struct nb_writer *writer)
{
    struct timeline timeline = {routes, .query = query};
    nb_string_set_clear(&routes->services);
    if (nb_folder_open(&routes->folder, routes->path))
        scan_timeline(&timeline);
    else
        timeline.query.from_ms = timeline.query.to_ms = 0;

    nb_writer_format(writer, "{\"from_ms\":%" PRIu64 ",\"to_ms\":%" PRIu64 ",\"bars\":[",
                     timeline.query.from_ms, timeline.query.to_ms);
    for (size_t bar = 0; bar < NB_TIMELINE_BARS; bar++)
        nb_writer_format(writer, "%s%.2f", bar ? "," : "", (double)timeline.bars[bar]);
    nb_writer_text(writer, "],\"services\":[");
    for (uint32_t id = 0; id < routes->services.count; id++) {
        nb_writer_text(writer, id ? "," : "");
        nb_render_json_text(writer, nb_string_set_at(&routes->services, id), "");
    }
    nb_writer_text(writer, "],\"types\":");
    nb_render_json_types(writer, timeline.types);
    nb_writer_text(writer, ",\"incidents\":[");
    write_incidents(routes, timeline.query.from_ms, query.to_ms, writer);
    nb_writer_text(writer, "]}\n");
    nb_close(&routes->folder.fd);
}
