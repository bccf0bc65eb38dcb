#include "symdb/partition_index.h"

uint32_t nb_partition_index_find(const struct nb_partition_index *partition_index, uint32_t key)
{
    uint32_t index = 0;
    while (index < partition_index->count && partition_index->chains[index].key != key)
        index++;
    return index;
}

static void note_chain(struct nb_partition_index *partition_index, struct nb_chain chain)
{
    uint32_t index = nb_partition_index_find(partition_index, chain.key);
    if (index < partition_index->count)
        partition_index->chains[index].last =
            NB_MAX(partition_index->chains[index].last, chain.last);
    else if (index < NB_PARTITION_LIMIT)
        partition_index->chains[partition_index->count++] = chain;
}

static void note_span(struct nb_partition_index *partition_index, uint64_t start_ms,
                      uint64_t end_ms)
{
    partition_index->start_ms = NB_MIN(partition_index->start_ms, start_ms);
    partition_index->end_ms = NB_MAX(partition_index->end_ms, end_ms);
}

void nb_partition_index_note(struct nb_partition_index *partition_index,
                             const struct nb_record *record)
{
    note_chain(partition_index, (struct nb_chain){record->key, record->offset});
    note_span(partition_index, record->start_ms, record->start_ms + record->duration_ms);
}

void nb_partition_index_put(const struct nb_partition_index *partition_index, struct nb_pen *out)
{
    nb_pen_uleb(out, partition_index->start_ms);
    nb_pen_uleb(out, partition_index->end_ms);
    for (const struct nb_chain *it = partition_index->chains;
         it < partition_index->chains + partition_index->count; it++) {
        nb_pen_le(out, it->key, sizeof(it->key));
        nb_pen_uleb(out, it->last);
    }
}

void nb_partition_index_take(struct nb_partition_index *partition_index, struct nb_cursor *cursor)
{
    uint64_t start_ms = nb_cursor_uleb(cursor);
    uint64_t end_ms = nb_cursor_uleb(cursor);
    if (!cursor->failed)
        note_span(partition_index, start_ms, end_ms);
    while (nb_cursor_left(cursor) > 0) {
        struct nb_chain chain = {.key = (uint32_t)nb_cursor_le(cursor, sizeof(chain.key))};
        chain.last = nb_take_number(cursor, UINT32_MAX);
        if (!cursor->failed)
            note_chain(partition_index, chain);
    }
}

void nb_partition_index_read(struct nb_partition_index *partition_index, struct nb_reader *reader)
{
    struct nb_record record = {.offset = reader->size};
    nb_partition_index_clear(partition_index);
    while (nb_reader_until(reader, record.offset, &record)) {
        if (record.kind == NB_RECORD_SAMPLES)
            nb_partition_index_note(partition_index, &record);
        if (record.kind != NB_RECORD_INDEX)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        nb_partition_index_take(partition_index, &payload);
        if (nb_reader_judge(reader, &record, &payload))
            return;
    }
}
