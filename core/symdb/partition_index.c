#include "symdb/partition_index.h"

uint32_t nb_partition_index_find(const struct nb_partition_index *index, uint64_t key)
{
    uint32_t at = 0;
    while (at < index->count && index->chains[at].key != key)
        at++;
    return at;
}

static void note_chain(struct nb_partition_index *index, struct nb_chain chain)
{
    uint32_t at = nb_partition_index_find(index, chain.key);
    if (at < index->count)
        index->chains[at].last = NB_MAX(index->chains[at].last, chain.last);
    else if (at < NB_PARTITION_LIMIT)
        index->chains[index->count++] = chain;
}

static void note_span(struct nb_partition_index *index, uint64_t start_ms, uint64_t end_ms)
{
    index->start_ms = NB_MIN(index->start_ms, start_ms);
    index->end_ms = NB_MAX(index->end_ms, end_ms);
}

void nb_partition_index_note(struct nb_partition_index *index, const struct nb_record *record)
{
    note_chain(index, (struct nb_chain){record->key, record->offset});
    note_span(index, record->start_ms, record->start_ms + record->duration_ms);
}

void nb_partition_index_put(const struct nb_partition_index *index,
                            const struct nb_segment *segment, struct nb_writer *out)
{
    nb_writer_uleb(out, index->start_ms);
    nb_writer_uleb(out, index->end_ms);
    for (const struct nb_chain *it = index->chains; it < index->chains + index->count; it++) {
        nb_put_key(out, segment, it->key);
        nb_writer_uleb(out, it->last);
    }
}

void nb_partition_index_parse(struct nb_partition_index *index, const struct nb_segment *segment,
                              struct nb_cursor *cursor)
{
    uint64_t start_ms = nb_cursor_uleb(cursor);
    uint64_t end_ms = nb_cursor_uleb(cursor);
    if (!cursor->failed)
        note_span(index, start_ms, end_ms);
    while (nb_cursor_left(cursor) > 0) {
        struct nb_chain chain = {.key = nb_parse_key(cursor, segment)};
        chain.last = nb_parse_number(cursor, UINT32_MAX);
        if (!cursor->failed)
            note_chain(index, chain);
    }
}

void nb_partition_index_read(struct nb_partition_index *index, struct nb_reader *reader)
{
    struct nb_record record = {.offset = reader->size};
    nb_partition_index_clear(index);
    while (nb_reader_previous(reader, record.offset, &record)) {
        if (record.kind == NB_RECORD_SAMPLES)
            nb_partition_index_note(index, &record);
        if (record.kind != NB_RECORD_INDEX)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        nb_partition_index_parse(index, &reader->segment, &payload);
        if (nb_reader_check_payload(reader, &record, &payload))
            return;
    }
}
