#include "symdb/query_scan.h"

/* Bytes for the profile. The full size holds any generation, and the small size a usual one. */
#define FULL_PROFILE_MEMORY (3840 * NB_KIB)
#define SMALL_PROFILE_MEMORY (464 * NB_KIB)
#define SMALL_CAPACITY 24576
#define SERVICE_LIMIT 4096

struct last_window {
    uint64_t key;
    uint32_t segment; /* 0 until the window has been found */
    uint64_t end_ms;
};

struct nb_scan *nb_scan_new(struct nb_arena *arena, size_t size, struct nb_reader *reader)
{
    const bool is_full = size == NB_SCAN_MEMORY;
    struct nb_arena own = nb_arena_split(arena, size);
    struct nb_arena for_profile =
        nb_arena_split(&own, is_full ? FULL_PROFILE_MEMORY : SMALL_PROFILE_MEMORY);
    struct nb_scan *scan = nb_arena_take(&own, sizeof(*scan));
    scan->loader = nb_loader_new(&own, is_full ? NB_GENERATION_CAPACITY : SMALL_CAPACITY, reader,
                                 &scan->profile, (struct nb_load_options){.keep = NB_KEEP_BOTH});
    scan->loader->usage = is_full ? nb_arena_take(&own, sizeof(struct nb_symbol_usage)) : NULL;
    nb_table_init(&scan->last_windows, &own, size / 64, SERVICE_LIMIT, sizeof(struct last_window),
                  sizeof(uint64_t));
    nb_string_table_init(&scan->string_table, &own);
    nb_profile_init(&scan->profile, &for_profile, NB_PAYLOAD_LIMIT, &scan->string_table);
    return scan;
}

/* ---- A generation ---- */

static void load_symbols(struct nb_loader *loader, const struct nb_record *record,
                         const struct nb_slice *slice)
{
    if (slice) {
        nb_loader_want_used(loader, record, slice->from_ms, slice->to_ms);
        nb_loader_load_wanted(loader, record);
    } else {
        nb_loader_load_generation(loader, record);
    }
}

/* Loads a slice's symbols; or, with NULL, the whole generation's. Clearing the profile is slow, so
 * it is cleared only when room runs short. False if the symbols overflow even an empty profile. */
static bool load_or_clear(struct nb_scan *scan, const struct nb_record *record,
                          const struct nb_slice *slice)
{
    struct nb_loader *loader = scan->loader;
    const struct nb_table *nodes = &scan->profile.nodes;
    uint32_t first = scan->profile.locations.count;
    bool has_room = nodes->count < nodes->gauge.capacity / 2 && !loader->overflowed;
    if (has_room)
        load_symbols(loader, record, slice);
    if (!has_room || loader->overflowed) {
        first = 0;
        nb_string_table_clear(&scan->string_table);
        nb_loader_clear_profile(loader);
        load_symbols(loader, record, slice);
    }
    if (loader->options.rename)
        loader->options.rename(loader->options.context, &scan->profile, first);
    return !loader->overflowed;
}

static void count_generation(struct nb_scan *scan)
{
    const struct nb_loader *loader = scan->loader;
    uint32_t used = loader->usage ? nb_loader_count_used(loader) : 0;
    scan->counts.symbols_read += loader->symbols;
    scan->counts.symbols_used += used;
    scan->counts.symbol_bytes += loader->symbol_bytes;
    scan->counts.used_bytes += (uint64_t)loader->symbol_bytes * used / NB_MAX(loader->symbols, 1);
}

/* ---- A partition ---- */

/* Whether the record is from its service's last window in the query's range. Records of all types
 * in the set count, since a window with nothing in use has no inuse record. */
static bool is_last_window(struct nb_scan *scan, const struct nb_record *record)
{
    uint64_t key = nb_partition_key(record->service, record->type);
    uint32_t id = nb_table_intern(&scan->last_windows, &key);
    uint64_t end_ms = record->start_ms + record->duration_ms;
    if (id == NB_NONE)
        return false;
    struct last_window *last = nb_table_at(&scan->last_windows, id);
    if (last->segment == 0)
        *last = (struct last_window){key, scan->segments.number, end_ms};
    return last->end_ms == end_ms;
}

static bool matches_query(struct nb_scan *scan, const struct nb_record *record,
                          struct nb_slice slice)
{
    if (slice.from_ms >= slice.to_ms || (record->is_coarse && slice.to_ms < record->duration_ms) ||
        (slice.service && strcmp(slice.service, record->service) != 0))
        return false;
    bool is_last = nb_key_types(record->key) & nb_snapshot_types() && !record->lacks_snapshots &&
                   is_last_window(scan, record);
    return nb_types_have(scan->segments.query->types, record->type) &&
           (is_last || scan->visitor.is_over_time || !nb_type_is_snapshot(record->type));
}

static void count_samples(struct nb_scan_counts *counts, const struct nb_profile *profile,
                          uint64_t period_ns)
{
    const uint64_t samples = nb_profile_sample_count(profile, nb_profile_all(profile));
    counts->samples += samples;
    if (samples == 0 || !nb_type_has_times(profile->type))
        return;
    counts->period_ns = counts->period_ns ? counts->period_ns : period_ns;
    counts->has_mixed_rates |= period_ns != counts->period_ns;
    counts->cpu_samples += samples;
    counts->cpu_ns += samples * period_ns;
}

uint32_t nb_scan_frequency_hz(const struct nb_scan_counts *counts, uint32_t otherwise_hz)
{
    if (!counts->has_mixed_rates)
        return counts->period_ns ? (uint32_t)(NB_NS_PER_S / counts->period_ns) : otherwise_hz;
    const uint64_t mean_ns = NB_MAX(counts->cpu_ns / counts->cpu_samples, 1);
    return (uint32_t)((NB_NS_PER_S + mean_ns / 2) / mean_ns);
}

static void visit_samples(struct nb_scan *scan, const struct nb_record *record,
                          struct nb_slice slice)
{
    struct nb_profile *profile = &scan->profile;
    const struct nb_load_filter *filter = scan->loader->options.filter;
    profile->count = 0;
    nb_loader_load_samples(scan->loader, record, slice.from_ms, slice.to_ms);
    if (filter && filter->narrow)
        filter->narrow(filter->context, profile);
    count_samples(&scan->counts, profile, scan->segments.header.period_ns);
    scan->counts.used_bytes += record->end - record->offset;
    if (profile->count > 0)
        scan->visitor.on_samples(scan->visitor.context, profile, &scan->segments.header);
}

static void scan_chain(struct nb_scan *scan, struct nb_chain chain)
{
    struct nb_record record = {.key = chain.key, .previous = chain.last};
    bool is_loaded = false;
    bool is_whole =
        false; /* false if the generation is too large, and is loaded record by record */
    uint32_t generation = 0;
    while (!scan->is_stopped && nb_reader_follow_samples(scan->segments.reader, &record) &&
           !nb_segment_iterator_is_past(&scan->segments, record.start_ms + record.duration_ms)) {
        struct nb_slice slice =
            nb_segment_iterator_slice(&scan->segments, record.start_ms, record.duration_ms);
        if (scan->visitor.is_over_time && record.is_coarse && slice.from_ms < slice.to_ms)
            slice.to_ms = record.duration_ms;
        if (!matches_query(scan, &record, slice))
            continue;
        if (is_loaded && generation != record.generation)
            count_generation(scan);
        if (!is_loaded || generation != record.generation)
            is_whole = load_or_clear(scan, &record, NULL);
        if (!is_whole)
            load_or_clear(scan, &record, &slice);
        is_loaded = true;
        generation = record.generation;
        visit_samples(scan, &record, slice);
    }
    if (is_loaded)
        count_generation(scan);
    scan->counts.partitions += is_loaded;
}

static bool may_match(const struct nb_scan *scan, uint64_t key)
{
    const struct nb_query *query = scan->segments.query;
    return query->types & nb_key_types(key) &&
           (!query->service || key == nb_partition_key(query->service, nb_key_type(key)) ||
            key == nb_common_key(nb_key_type(key)));
}

/* A service that is in both kinds of partition has its later samples in its own, which goes first.
 */
static void scan_segment(struct nb_scan *scan)
{
    const struct nb_partition_index *index = &scan->partition_index;
    for (int is_common = 0; is_common <= 1; is_common++) {
        for (const struct nb_chain *it = index->chains; it < index->chains + index->count; it++) {
            if (may_match(scan, it->key) &&
                (it->key == nb_common_key(nb_key_type(it->key))) == is_common)
                scan_chain(scan, *it);
        }
    }
}

void nb_scan_run(struct nb_scan *scan, const struct nb_query *query, struct nb_scan_visitor visitor)
{
    struct nb_partition_index *partition_index = &scan->partition_index;
    struct nb_load_options *options = &scan->loader->options;
    struct nb_boot boot = {0};
    options->attributes = visitor.attributes | 1U << NB_THREAD_NAME;
    options->skips_stacks = visitor.skips_stacks && !(options->filter && options->filter->narrow);
    nb_loader_clear_profile(scan->loader);
    scan->visitor = visitor;
    scan->boot_end_ms = 0;
    scan->counts = (struct nb_scan_counts){0};
    scan->is_stopped = false;
    nb_table_clear(&scan->last_windows);
    for (nb_segment_iterator_start(&scan->segments, scan->loader->reader, query, true);
         nb_segment_iterator_next(&scan->segments);) {
        uint64_t partitions = scan->counts.partitions;
        nb_partition_index_read(partition_index, scan->segments.reader);
        if (partition_index->count > 0 &&
            (scan->boot_end_ms == 0 || !nb_boot_equals(&boot, &scan->segments.header.boot))) {
            boot = scan->segments.header.boot;
            scan->boot_end_ms = nb_boot_wall_ms(&boot, partition_index->end_ms);
        }
        struct nb_slice slice =
            nb_segment_iterator_slice(&scan->segments, partition_index->start_ms,
                                      partition_index->end_ms - partition_index->start_ms);
        if (slice.from_ms < slice.to_ms)
            scan_segment(scan);
        scan->counts.segments += scan->counts.partitions > partitions;
    }
}
