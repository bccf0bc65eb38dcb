#include "symdb/verify.h"

#include "symdb/format/backlog.h"
#include "symdb/format/sample_coder.h"
#include "symdb/format/symbol_coder.h"
#include "symdb/partition_index.h"

#include <errno.h>

static bool samples_add_up(const struct nb_record *record, struct nb_cursor *payload)
{
    struct nb_samples_coder coder = {0};
    uint32_t count = 0;
    for (struct nb_sample sample; nb_samples_parse(&coder, record, payload, &sample);)
        count += sample.count;
    return count == record->count;
}

static bool decode(const struct nb_segment *segment, const struct nb_record *record,
                   struct nb_cursor *payload)
{
    union {
        struct nb_segment_header header;
        struct nb_backlog backlog;
        struct nb_partition_index partition_index;
    } decoded;
    struct nb_symbol_coder coder = {.id = record->first};
    switch (record->kind) {
    case NB_RECORD_HEADER:
        return nb_segment_header_parse(&decoded.header, segment, payload);
    case NB_RECORD_BACKLOG:
        return nb_backlog_parse(&decoded.backlog, segment, payload);
    case NB_RECORD_INDEX:
        nb_partition_index_clear(&decoded.partition_index);
        nb_partition_index_parse(&decoded.partition_index, segment, payload);
        return true;
    case NB_RECORD_SAMPLES:
        return samples_add_up(record, payload);
    case NB_RECORD_UNKNOWN: /* only its checksum can be verified */
        nb_cursor_skip(payload, nb_cursor_left(payload));
        return true;
    default:
        for (uint32_t i = 0; i < record->count; i++)
            nb_symbol_parse(&coder, record, payload);
        return true;
    }
}

/* Parses each record of the open segment, and raises `next_batches` past each batch. */
static void verify_segment(struct nb_reader *reader, struct nb_verify_counts *verified,
                           uint32_t *next_batches)
{
    struct nb_record record = {.end = NB_FIRST_RECORD};
    nb_reader_check_first_line(reader);
    while (nb_reader_next(reader, record.end, &record)) {
        if (record.kind == NB_RECORD_SAMPLES)
            next_batches[record.type] = NB_MAX(next_batches[record.type], record.batch + 1);
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        bool is_valid =
            decode(&reader->segment, &record, &payload) && nb_cursor_left(&payload) == 0;
        payload.failed |= !is_valid;
        if (!nb_reader_check_payload(reader, &record, &payload))
            continue;
        verified->records++;
        verified->samples +=
            record.kind == NB_RECORD_SAMPLES && nb_type_is_summed(record.type) ? record.count : 0;
    }
    verified->segments++;
    verified->bytes += reader->size;
}

/* Whether the open segment's batch numbers continue the previous segment's. They do even after a
 * power cut, as the writer resumes from the batches that are left, so a gap means other damage. */
static bool is_contiguous(struct nb_reader *reader, uint32_t *next_batches)
{
    struct nb_segment_header header;
    bool follows = true;
    bool is_known = nb_reader_header(reader, &header);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++) {
        follows &= !is_known || header.first_batches[type] <= next_batches[type];
        next_batches[type] = is_known ? header.first_batches[type] : UINT32_MAX;
    }
    return follows;
}

struct nb_verify_counts nb_verify(struct nb_reader *reader)
{
    struct nb_verify_counts verified = {0};
    uint32_t next_batches[NB_TYPE_COUNT] = {0};
    uint32_t last_intact = 0; /* the latest segment with no damage but a torn tail */
    for (uint32_t number = 0; (number = nb_folder_after(reader->folder, number));) {
        uint32_t before = nb_folder_before(reader->folder, number);
        if (before != 0 && before + 1 < number) /* the writer removes only the oldest */
            nb_reader_report_segment(reader, before + 1, ENOENT);
        const uint64_t damaged = reader->damaged - reader->torn;
        if (!nb_reader_open(reader, number))
            continue;
        bool has_gap =
            !is_contiguous(reader, next_batches) && last_intact != 0 && last_intact + 1 == number;
        verify_segment(reader, &verified, next_batches);
        last_intact = reader->damaged - reader->torn == damaged ? number : 0;
        if (has_gap)
            nb_reader_report_missing_end(reader, number - 1);
    }
    nb_reader_close(reader);
    return verified;
}
