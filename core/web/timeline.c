/* The page's timeline. It reads the store's samples and tasks, and none of their stacks. */
#include "incident/describe.h"
#include "os/file.h"
#include "query/ranking.h"
#include "query/series.h"
#include "render/formats.h"
#include "web/store_routes.h"

#include <inttypes.h>

#define BAR_LIMIT 240
#define LANE_LIMIT 5

/* In milliseconds. A narrower bar would show the single ticks of the sampling. */
#define LEAST_BAR_MS 50

struct timeline {
    struct nb_store_routes *routes;
    struct nb_response *response;
    struct nb_ranking ranking;
    uint32_t lane_count;
    struct nb_series all, lanes[LANE_LIMIT];
};

/* ---- Bars ---- */

static struct nb_series new_series(struct nb_arena *arena, struct nb_extent extent)
{
    const size_t size = BAR_LIMIT * sizeof(struct nb_step);
    return (struct nb_series){
        extent.from_ms, extent.to_ms,
        NB_MAX((extent.to_ms - extent.from_ms + BAR_LIMIT - 1) / BAR_LIMIT, LEAST_BAR_MS),
        .steps = memset(nb_arena_take(arena, size), 0, size)};
}

static void add_to_bars(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    struct timeline *timeline = context;
    nb_series_add(&timeline->all, profile, nb_profile_all(profile), header);
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        run = nb_profile_alike(profile, run.first + run.count);
        const uint32_t lane =
            nb_ranking_find(&timeline->ranking, profile, &profile->samples[run.first],
                            &header->boot, timeline->lane_count);
        if (lane != NB_NONE)
            nb_series_add(&timeline->lanes[lane], profile, run, header);
    }
    timeline->routes->scan->is_stopped = !nb_response_has_client(timeline->response);
}

/* One scan finds the top processes, and a second fills the bars. */
static void fill_bars(struct timeline *timeline, const struct nb_query *query)
{
    struct nb_scan_visitor visitor = nb_series_visitor(nb_ranking_visitor(&timeline->ranking));
    nb_scan_run(timeline->routes->scan, query, visitor);
    timeline->lane_count = nb_ranking_sort(&timeline->ranking);
    timeline->lane_count = NB_MIN(timeline->lane_count, LANE_LIMIT);
    visitor.on_samples = add_to_bars;
    visitor.context = timeline;
    nb_scan_run(timeline->routes->scan, query, visitor);
}

static void write_bars(const struct nb_series *series, uint64_t period_ns, struct nb_writer *writer)
{
    nb_writer_text(writer, "[");
    for (uint64_t i = 0; i < nb_series_count(series); i++)
        nb_writer_format(writer, "%s%" PRIu64, i ? "," : "", nb_series_value(series, i, period_ns));
    nb_writer_text(writer, "]");
}

static void write_lanes(const struct timeline *timeline, struct nb_writer *writer)
{
    const char *comma = "";
    nb_writer_text(writer, ",\"lanes\":[");
    for (uint32_t lane = 0; lane < timeline->lane_count; lane++) {
        const char *name = nb_ranking_row(&timeline->ranking, lane).name;
        if (timeline->ranking.tree->name_scratch[lane] == NB_CALL_TREE_DROPPED)
            continue;
        nb_writer_format(writer, "%s{\"name\":", comma);
        nb_render_json_text(writer, name, "");
        nb_writer_text(writer, ",\"bars\":");
        write_bars(&timeline->lanes[lane], timeline->all.period_ns, writer);
        nb_writer_text(writer, "}");
        comma = ",";
    }
    nb_writer_text(writer, "]");
}

static void write_memory(struct nb_store_routes *routes, const struct nb_query *query,
                         struct nb_extent extent, struct nb_writer *writer)
{
    struct nb_arena arena = routes->for_timeline;
    struct nb_series sizes = new_series(&arena, extent);
    const bool is_whole = nb_series_fill_with_sizes(&sizes, routes->scan, *query, arena);
    nb_writer_format(writer, ",\"memory_is_whole\":%s,\"memory\":", is_whole ? "true" : "false");
    write_bars(&sizes, 0, writer);
}

/* ---- What there is to choose from ---- */

/* A partition of its own has one service, so only its last record is read. */
static void list_services(struct nb_store_routes *routes,
                          const struct nb_segment_iterator *segments, struct nb_chain chain)
{
    const char *wanted = routes->source.query.service;
    struct nb_record record = {.key = chain.key, .previous = chain.last};
    while (nb_reader_follow_samples(&routes->reader, &record) &&
           !nb_segment_iterator_is_past(segments, record.start_ms + record.duration_ms)) {
        if (!wanted || strcmp(wanted, record.service) == 0)
            nb_string_set_intern(&routes->services, record.service);
        if (chain.key != nb_common_key(record.type))
            return;
    }
}

static void write_choices(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_writer *writer)
{
    struct nb_partition_index *index = &routes->scan->partition_index;
    struct nb_segment_iterator segments;
    uint32_t types = 0;
    nb_string_set_clear(&routes->services);
    for (nb_segment_iterator_start(&segments, &routes->reader, query, true);
         nb_segment_iterator_next(&segments);) {
        nb_partition_index_read(index, &routes->reader);
        for (uint32_t i = 0;
             !nb_segment_iterator_is_past(&segments, index->end_ms) && i < index->count; i++) {
            const uint32_t own = nb_key_types(index->chains[i].key) & nb_summed_types();
            types |= own;
            if (own)
                list_services(routes, &segments, index->chains[i]);
        }
    }
    nb_writer_text(writer, ",\"services\":[");
    for (uint32_t id = 0; id < routes->services.count; id++) {
        nb_writer_text(writer, id ? "," : "");
        nb_render_json_text(writer, nb_string_set_at(&routes->services, id), "");
    }
    nb_writer_text(writer, "],\"types\":");
    nb_render_json_types(writer, types);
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
                                    struct nb_call_tree *scratch, struct nb_response *response)
{
    struct nb_writer *writer = &response->writer;
    struct nb_arena arena = routes->for_timeline;
    const struct nb_extent extent = nb_query_extent(&routes->reader, &query);
    const uint64_t to_ms = query.to_ms;
    struct timeline timeline = {
        routes, response, {scratch, NB_BY_PROCESS, 0}, .all = new_series(&arena, extent)};
    for (size_t lane = 0; lane < LANE_LIMIT; lane++)
        timeline.lanes[lane] = new_series(&arena, extent);
    query.from_ms = extent.from_ms;
    query.to_ms = extent.to_ms;
    scratch->type = (enum nb_type)__builtin_ctz(query.types);
    fill_bars(&timeline, &query);

    nb_writer_format(writer,
                     "{\"type\":\"%s\",\"unit\":\"%s\",\"from_ms\":%" PRIu64 ",\"to_ms\":%" PRIu64
                     ",\"step_ms\":%" PRIu64 ",\"bars\":",
                     nb_type_name(scratch->type), nb_render_unit(scratch->type), extent.from_ms,
                     extent.to_ms, timeline.all.step_ms);
    write_bars(&timeline.all, timeline.all.period_ns, writer);
    write_lanes(&timeline, writer);
    write_memory(routes, &query, extent, writer);
    write_choices(routes, &query, writer);
    nb_writer_text(writer, ",\"incidents\":[");
    write_incidents(routes, extent.from_ms, to_ms, writer);
    nb_writer_text(writer, "]}\n");
}
