#include "web/store_routes.h"

#include "os/file.h"
#include "render/render.h"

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
    struct nb_store_routes *history = nb_arena_take(arena, sizeof(*history));
    struct nb_arena for_files = nb_arena_split(arena, FILES_SIZE);
    history->path = path;
    nb_reader_init(&history->reader, &history->folder, nb_codec_new(arena), 0);
    history->scan = nb_scan_new(arena, NB_SMALL_SCAN_MEMORY, &history->reader);
    nb_call_tree_files_init(&history->files, &for_files);
    nb_string_set_init(&history->services, arena, SERVICES_SIZE, NB_NARROW_LIMIT, 16);
    return history;
}

uint32_t nb_store_routes_types(struct nb_store_routes *history)
{
    struct nb_partition_index *partition_index = &history->scan->partition_index;
    uint32_t types = 0;
    if (!nb_folder_open(&history->folder, history->path))
        return 0;
    for (uint32_t number = 0; (number = nb_folder_after(&history->folder, number));) {
        if (!nb_reader_open(&history->reader, number))
            continue;
        nb_partition_index_read(partition_index, &history->reader);
        for (uint32_t i = 0; i < partition_index->count; i++)
            types |= nb_key_types(partition_index->chains[i].key);
    }
    nb_reader_close(&history->reader);
    nb_close(&history->folder.fd);
    return types;
}

/* ---- A range ---- */

struct loading {
    struct nb_scan *scan;
    struct nb_call_tree *tree;
    struct nb_response *answer;
};

static void add_samples(void *context, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    const struct loading *loading = context;
    (void)header;
    nb_call_tree_add_profile(loading->tree, profile, nb_profile_all(profile), NULL, 1);
    loading->scan->is_stopped = !nb_response_is_awaited(loading->answer);
}

void nb_store_routes_load(struct nb_store_routes *history, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *answer)
{
    struct loading loading = {history->scan, tree, answer};
    tree->files = &history->files;
    if (nb_folder_open(&history->folder, history->path))
        nb_scan_run(history->scan, query, (struct nb_scan_visitor){add_samples, &loading});
    nb_close(&history->folder.fd);
}

/* ---- The timeline, from the heads of records alone ---- */

struct timeline {
    struct nb_store_routes *history;
    struct nb_query query;
    struct nb_segment_iterator segments;
    uint32_t types;
    float bars[NB_TIMELINE_BARS];
};

/* Boots whose clock was never set lie in 1970. They are left out, unless the latest is one. */
static void narrow_to_store(struct timeline *it)
{
    struct nb_partition_index *partition_index = &it->history->scan->partition_index;
    const struct nb_boot *boot = &it->segments.header.boot;
    uint64_t from_ms = UINT64_MAX;
    uint64_t to_ms = 0;
    bool is_dated = false;
    for (nb_segment_iterator_start(&it->segments, &it->history->reader, &it->query, true);
         nb_segment_iterator_next(&it->segments);) {
        nb_partition_index_read(partition_index, &it->history->reader);
        is_dated = to_ms == 0 ? boot->is_dated : is_dated;
        if (partition_index->count > 0 && boot->is_dated == is_dated) {
            from_ms = NB_MIN(from_ms, nb_boot_wall_ms(boot, partition_index->start_ms));
            to_ms = NB_MAX(to_ms, nb_boot_wall_ms(boot, partition_index->end_ms));
        }
    }
    it->query.to_ms = NB_MIN(it->query.to_ms, to_ms);
    it->query.from_ms = NB_MIN(NB_MAX(it->query.from_ms, from_ms), it->query.to_ms);
}

/* Its samples are spread evenly over its span. */
static void add_record(struct timeline *it, const struct nb_record *record)
{
    const struct nb_query *query = &it->query;
    double bar_ms = (double)(query->to_ms - query->from_ms) / NB_TIMELINE_BARS;
    double start_ms = (double)nb_boot_wall_ms(&it->segments.header.boot, record->start_ms);
    double start = (start_ms - (double)query->from_ms) / bar_ms;
    double end = start + record->duration_ms / bar_ms;
    for (size_t bar = (size_t)NB_MIN(NB_MAX(start, 0), NB_TIMELINE_BARS);
         bar < NB_TIMELINE_BARS && (double)bar < end && start < end; bar++)
        it->bars[bar] += (float)(record->count / (end - start) *
                                 (NB_MIN(end, (double)bar + 1) - NB_MAX(start, (double)bar)));
}

/* One that is not asked for is read only as far as its names. */
static void add_chain(struct timeline *it, struct nb_chain chain)
{
    const struct nb_query *query = &it->query;
    struct nb_record record = {.key = chain.key, .previous = chain.last};
    while (nb_reader_follow_samples(&it->history->reader, &record) &&
           !nb_segment_iterator_is_past(&it->segments, record.start_ms + record.duration_ms)) {
        nb_string_set_intern(&it->history->services, record.service);
        it->types |= 1U << record.type;
        if (query->service && strcmp(query->service, record.service) != 0)
            return;
        if (nb_types_have(query->types, record.type))
            add_record(it, &record);
    }
}

static void survey(struct timeline *it)
{
    struct nb_partition_index *partition_index = &it->history->scan->partition_index;
    narrow_to_store(it);
    for (nb_segment_iterator_start(&it->segments, &it->history->reader, &it->query, true);
         nb_segment_iterator_next(&it->segments) && it->query.from_ms < it->query.to_ms;) {
        nb_partition_index_read(partition_index, &it->history->reader);
        for (uint32_t i = 0; !nb_segment_iterator_is_past(&it->segments, partition_index->end_ms) &&
                             i < partition_index->count;
             i++)
            add_chain(it, partition_index->chains[i]);
    }
    nb_reader_close(&it->history->reader);
}

void nb_store_routes_write_timeline(struct nb_store_routes *history, struct nb_query query,
                                    struct nb_writer *writer)
{
    struct timeline it = {history, .query = query};
    nb_string_set_clear(&history->services);
    if (nb_folder_open(&history->folder, history->path))
        survey(&it);
    else
        it.query.from_ms = it.query.to_ms = 0;
    nb_close(&history->folder.fd);

    nb_writer_format(writer, "{\"from_ms\":%" PRIu64 ",\"to_ms\":%" PRIu64 ",\"bars\":[",
                     it.query.from_ms, it.query.to_ms);
    for (size_t bar = 0; bar < NB_TIMELINE_BARS; bar++)
        nb_writer_format(writer, "%s%.2f", bar ? "," : "", (double)it.bars[bar]);
    nb_writer_text(writer, "],\"services\":[");
    for (uint32_t id = 0; id < history->services.count; id++) {
        nb_writer_text(writer, id ? "," : "");
        nb_render_json_text(writer, nb_string_set_at(&history->services, id), "");
    }
    nb_writer_text(writer, "],\"types\":");
    nb_render_json_types(writer, it.types);
    nb_writer_text(writer, "}\n");
}
