#include "symdb/segment_iterator.h"

#include "symdb/partition_index.h"

uint32_t nb_count_boots(struct nb_reader *reader, uint32_t back, struct nb_boot *boot)
{
    struct nb_segment_header header;
    struct nb_boot last;
    uint32_t count = 0;
    for (uint32_t number = NB_NONE;
         count <= back && (number = nb_folder_before(reader->folder, number));) {
        if (!nb_reader_open(reader, number) || !nb_reader_header(reader, &header))
            continue;
        count += count == 0 || !nb_boot_equals(&last, &header.boot);
        last = header.boot;
    }
    if (count > back)
        *boot = last;
    return count;
}

uint64_t nb_boot_find_end(struct nb_reader *reader, struct nb_boot *boot)
{
    struct nb_segment_header header;
    struct nb_partition_index index = {0};
    bool has_header = false;
    for (uint32_t number = NB_NONE;
         index.count == 0 && (number = nb_folder_before(reader->folder, number));) {
        if (!nb_reader_open(reader, number) || !nb_reader_header(reader, &header) ||
            !nb_boot_equals(boot, &header.boot))
            continue;
        *boot = has_header || boot->is_dated > header.boot.is_dated ? *boot : header.boot;
        has_header = true;
        nb_partition_index_read(&index, reader);
    }
    nb_reader_close(reader);
    return index.end_ms;
}

void nb_segment_iterator_start(struct nb_segment_iterator *segments, struct nb_reader *reader,
                               const struct nb_query *query, bool is_reverse)
{
    *segments =
        (struct nb_segment_iterator){reader, query, is_reverse, .number = is_reverse ? NB_NONE : 0};
    if (query->boots_back != NB_NONE)
        nb_count_boots(reader, query->boots_back, &segments->query_boot);
}

bool nb_segment_iterator_next(struct nb_segment_iterator *segments)
{
    struct nb_reader *reader = segments->reader;
    struct nb_boot *boot = &segments->header.boot;
    while ((segments->number = segments->is_reverse
                                   ? nb_folder_before(reader->folder, segments->number)
                                   : nb_folder_after(reader->folder, segments->number))) {
        if (nb_reader_open(reader, segments->number) &&
            nb_reader_header(reader, &segments->header) &&
            (segments->query->boots_back == NB_NONE ||
             nb_boot_equals(boot, &segments->query_boot))) {
            nb_reader_correct_clock(reader, boot, &segments->cached_boot);
            return true;
        }
    }
    nb_reader_close(reader);
    return false;
}

static uint32_t offset_in(uint64_t time_ms, uint64_t start_ms, uint64_t duration_ms)
{
    return (uint32_t)NB_MIN(NB_MAX(time_ms, start_ms) - start_ms, NB_MIN(duration_ms, UINT32_MAX));
}

struct nb_slice nb_segment_iterator_slice(const struct nb_segment_iterator *segments,
                                          uint64_t start_ms, uint64_t duration_ms)
{
    uint64_t wall_ms = nb_boot_wall_ms(&segments->header.boot, start_ms);
    return (struct nb_slice){offset_in(segments->query->from_ms, wall_ms, duration_ms),
                             offset_in(segments->query->to_ms, wall_ms, duration_ms),
                             segments->query->service};
}

bool nb_segment_iterator_is_past(const struct nb_segment_iterator *segments, uint64_t end_ms)
{
    return nb_boot_wall_ms(&segments->header.boot, end_ms) < segments->query->from_ms;
}

struct nb_extent nb_query_extent(struct nb_reader *reader, const struct nb_query *query)
{
    struct nb_extent extent = {.from_ms = UINT64_MAX};
    struct nb_segment_iterator segments;
    struct nb_partition_index index;
    struct nb_boot later_boot = {0};
    uint64_t later_from_ms = UINT64_MAX;
    bool is_dated = false;
    for (nb_segment_iterator_start(&segments, reader, query, true);
         nb_segment_iterator_next(&segments);) {
        const struct nb_boot *boot = &segments.header.boot;
        nb_partition_index_read(&index, reader);
        if (index.count == 0)
            continue;
        const uint64_t from_ms = NB_MAX(nb_boot_wall_ms(boot, index.start_ms), query->from_ms);
        const uint64_t to_ms = NB_MIN(nb_boot_wall_ms(boot, index.end_ms), query->to_ms);
        if (from_ms >= to_ms)
            continue;
        /* A segment's first sizes may be those of a span that began in the segment before. */
        const bool is_in_same_boot = nb_boot_equals(boot, &later_boot);
        extent.recorded_ms +=
            (is_in_same_boot ? NB_MIN(to_ms, NB_MAX(later_from_ms, from_ms)) : to_ms) - from_ms;
        later_boot = *boot;
        later_from_ms = from_ms;
        extent.period_ns = NB_MAX(extent.period_ns, segments.header.period_ns);
        is_dated = extent.to_ms == 0 ? boot->is_dated : is_dated;
        if (boot->is_dated == is_dated) {
            extent.from_ms = NB_MIN(extent.from_ms, from_ms);
            extent.to_ms = NB_MAX(extent.to_ms, to_ms);
        }
    }
    extent.from_ms = NB_MIN(extent.from_ms, extent.to_ms);
    return extent;
}

uint32_t nb_query_types(struct nb_reader *reader, const struct nb_query *query)
{
    struct nb_segment_iterator segments;
    struct nb_partition_index index;
    uint32_t types = 0;
    for (nb_segment_iterator_start(&segments, reader, query, true);
         nb_segment_iterator_next(&segments);) {
        nb_partition_index_read(&index, reader);
        for (uint32_t i = 0; i < index.count; i++)
            types |= nb_key_types(index.chains[i].key);
    }
    return types & nb_summed_types();
}
