/* A segment, with its checksums made right wherever a record can be made out, through all that
 * reads one: a check, a query, and the loading of batches for a receiver. */
#include "calltree/trees_by_type.h"
#include "fuzz.h"
#include "os/file.h"
#include "otlp/request.h"
#include "profile/reduce.h"
#include "query/ranking.h"
#include "query/series.h"
#include "query/trace.h"
#include "symdb/query_scan.h"
#include "symdb/verify.h"

#include <fcntl.h>
#include <stdlib.h>

static char path[] = "/tmp/nanobee-fuzz-XXXXXX";
static struct nb_folder folder;
static struct nb_reader reader;
static struct nb_scan *scan;
static struct nb_call_tree tree;
static struct nb_string_table string_table;
static struct nb_profile profile;
static struct nb_loader *loader;
static struct nb_dictionary dictionary;
static int segment;

static void clean_up(void)
{
    unlinkat(folder.fd, nb_segment_name(1).text, 0);
    rmdir(path);
}

/* All but the scan's tables are small, so that they fill. */
static void set_up(void)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[NB_SCAN_MEMORY + NB_MIB];
    struct nb_arena arena = nb_arena_over(memory, sizeof(memory));
    struct nb_arena parts[] = {
        nb_arena_split(&arena, 64 * NB_KIB), nb_arena_split(&arena, 4 * NB_KIB),
        nb_arena_split(&arena, 4 * NB_KIB), nb_arena_split(&arena, 8 * NB_KIB)};
    bool is_made = mkdtemp(path) && nb_folder_open(&folder, path);
    assert(is_made);
    segment = openat(folder.fd, nb_segment_name(1).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    atexit(clean_up);
    nb_reader_init(&reader, &folder, nb_codec_new(&arena), 0);
    scan = nb_scan_new(&arena, NB_SCAN_MEMORY, &reader);
    nb_call_tree_init(&tree, &parts[0]);
    nb_string_table_init(&string_table, &parts[1]);
    nb_profile_init(&profile, &parts[2], 32, &string_table);
    nb_dictionary_init(&dictionary, &parts[3], &profile);
    loader = nb_loader_new(&arena, NB_SLICE_CAPACITY, &reader, &profile,
                           (struct nb_load_options){.attributes = UINT32_MAX});
}

static void seal(const struct nb_segment *format, uint8_t *bytes, uint32_t offset, uint32_t end)
{
    size_t size = end - offset - NB_CHECKSUM_SIZE;
    struct nb_writer out = nb_writer_over(bytes + offset + size, NB_CHECKSUM_SIZE);
    nb_writer_le(&out, nb_record_checksum(format, offset, bytes + offset, size), NB_CHECKSUM_SIZE);
}

static void seal_all(uint8_t *bytes, uint32_t size)
{
    struct nb_record record;
    const bool is_first_version = size >= NB_FIRST_RECORD && bytes[NB_FIRST_RECORD - 2] == '1';
    const struct nb_segment format =
        nb_segment_of(1, is_first_version ? 1 : NB_SYMDB_VERSION, NB_ALL_TYPES);
    for (uint32_t at = NB_FIRST_RECORD; at < size;) {
        uint32_t head = (uint32_t)nb_record_head_size(bytes + at, size - at);
        bool fits = head > 0 && head <= size - at;
        if (fits)
            seal(&format, bytes, at, at + head);
        fits = fits && nb_record_parse_head(&record, &format, at, bytes + at, head) &&
               record.end <= size;
        if (fits)
            seal(&format, bytes, record.payload, record.end);
        at = fits ? record.end : at + 1;
    }
}

static void add_to_tree(void *context, const struct nb_profile *found,
                        const struct nb_segment_header *header)
{
    assert(header->period_ns > 0);
    nb_call_tree_add_profile(context, found, nb_profile_all(found), "root", 1);
}

static bool discard(void *context, const void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return true;
}

static void encode_batches(void)
{
    struct nb_otlp_request request = {&profile, &dictionary, .counts_by_value = true};
    uint8_t buffer[256];
    bool is_open = nb_reader_open(&reader, 1);
    assert(is_open);
    for (struct nb_batch it = {.end = NB_FIRST_RECORD}; nb_batch_find(&reader, it.end, &it);) {
        loader->options.keep = it.number % 3;
        nb_batch_load(loader, &it, (struct nb_slice){0, it.duration_ms, NULL});
        if (loader->options.keep == NB_KEEP_BOTH)
            nb_profile_drop_addresses(&profile);
        struct nb_writer output = nb_writer_to(discard, NULL, buffer, sizeof(buffer));
        assert(!nb_otlp_encode(&request, &output, NB_MIB) || nb_writer_offset(&output) <= NB_MIB);
    }
}

static void add_to_series(void *series, const struct nb_profile *found,
                          const struct nb_segment_header *header)
{
    nb_series_add(series, found, nb_profile_all(found), header);
}

/* One input in eight gets a trace, whose memory is slow to clear. */
static void answer(struct nb_query query, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[NB_LEAST_TRACE_SIZE];
    struct nb_step steps[8] = {0};
    const struct nb_extent extent = nb_query_extent(&reader, &query);
    struct nb_series series = {extent.from_ms, extent.to_ms,
                               (extent.to_ms - extent.from_ms) / NB_COUNT(steps) + 1, steps, 0};
    struct nb_ranking ranking = {&tree, NB_BY_PROCESS + size % NB_BY_EVENT, 0};
    nb_call_tree_clear(&tree);
    nb_scan_run(scan, &query, nb_ranking_visitor(&ranking));
    for (uint32_t rank = nb_ranking_sort(&ranking); rank > 0; rank--)
        assert(nb_ranking_row(&ranking, rank - 1).name);
    nb_scan_run(scan, &query,
                nb_series_visitor((struct nb_scan_visitor){add_to_series, .context = &series}));
    nb_series_fill_with_sizes(&series, scan, query, nb_arena_over(memory, NB_KIB));
    if (size % 8 != 0)
        return;
    struct nb_arena arena = nb_arena_over(memset(memory, 0, sizeof(memory)), sizeof(memory));
    struct nb_writer writer = nb_writer_to(discard, NULL, steps, sizeof(steps));
    struct nb_trace trace;
    nb_trace_init(&trace, &arena);
    query.types = 1U << NB_TYPE_CPU | 1U << NB_TYPE_WAIT;
    nb_scan_run(scan, &query, nb_trace_visitor(&trace));
    nb_trace_sort(&trace);
    nb_trace_write_firefox(&trace, &writer);
    nb_trace_write_perfetto(&trace, &writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t bytes[64 * NB_KIB];
    if (!scan)
        set_up();
    size = NB_MIN(size, sizeof(bytes));
    seal_all(memcpy(bytes, data, size), (uint32_t)size);
    bool is_written =
        pwrite(segment, bytes, size, 0) == (ssize_t)size && ftruncate(segment, (off_t)size) == 0;
    assert(is_written);

    assert(nb_verify(&reader).bytes == size);
    nb_call_tree_clear(&tree);
    const struct nb_query all = {NULL, NB_ALL_TYPES, 0, UINT64_MAX, NB_NONE};
    nb_scan_run(scan, &all, (struct nb_scan_visitor){add_to_tree, .context = &tree});
    assert(scan->counts.symbols_used <= scan->counts.symbols_read);
    answer(all, size);
    encode_batches();
    return 0;
}
