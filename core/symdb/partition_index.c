#include "symdb/partition_index.h"

uint32_t nb_directory_find(const struct nb_directory *directory, uint32_t key)
{
    uint32_t index = 0;
    while (index < directory->count && directory->chains[index].key != key)
        index++;
    return index;
}

static void note_chain(struct nb_directory *directory, struct nb_chain chain)
{
    uint32_t index = nb_directory_find(directory, chain.key);
    if (index < directory->count)
        directory->chains[index].last = NB_MAX(directory->chains[index].last, chain.last);
    else if (index < NB_PARTITION_LIMIT)
        directory->chains[directory->count++] = chain;
}

static void note_span(struct nb_directory *directory, uint64_t start_ms, uint64_t end_ms)
{
    directory->start_ms = NB_MIN(directory->start_ms, start_ms);
    directory->end_ms = NB_MAX(directory->end_ms, end_ms);
}

void nb_directory_note(struct nb_directory *directory, const struct nb_record *record)
{
    note_chain(directory, (struct nb_chain){record->key, record->offset});
    note_span(directory, record->start_ms, record->start_ms + record->duration_ms);
}

void nb_directory_put(const struct nb_directory *directory, struct nb_pen *pen)
{
    nb_pen_uleb(pen, directory->start_ms);
    nb_pen_uleb(pen, directory->end_ms);
    for (const struct nb_chain *it = directory->chains; it < directory->chains + directory->count;
         it++) {
        nb_pen_le(pen, it->key, sizeof(it->key));
        nb_pen_uleb(pen, it->last);
    }
}

void nb_directory_take(struct nb_directory *directory, struct nb_cursor *cursor)
{
    uint64_t start_ms = nb_cursor_uleb(cursor);
    uint64_t end_ms = nb_cursor_uleb(cursor);
    if (!cursor->failed)
        note_span(directory, start_ms, end_ms);
    while (nb_cursor_left(cursor) > 0) {
        struct nb_chain chain = {.key = (uint32_t)nb_cursor_le(cursor, sizeof(chain.key))};
        chain.last = nb_take_number(cursor, UINT32_MAX);
        if (!cursor->failed)
            note_chain(directory, chain);
    }
}

void nb_directory_read(struct nb_directory *directory, struct nb_reader *reader)
{
    struct nb_record record = {.offset = reader->size};
    nb_directory_clear(directory);
    while (nb_reader_until(reader, record.offset, &record)) {
        if (record.kind == NB_HOLDS_SAMPLES)
            nb_directory_note(directory, &record);
        if (record.kind != NB_HOLDS_DIRECTORY)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        nb_directory_take(directory, &payload);
        if (nb_reader_judge(reader, &record, &payload))
            return;
    }
}
