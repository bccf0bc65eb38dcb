/* Where each partition's chain of samples ends, so that a reader need not touch the others'.
 * A segment ends in one. An open segment has one every so often, and only what follows is read. */
#pragma once

#include "symdb/reader.h"

#define NB_PARTITION_LIMIT 255 /* in a segment */

struct nb_partition_index {
    uint64_t start_ms, end_ms; /* of all the samples, on the steady clock */
    uint32_t count;
    struct nb_chain {
        uint64_t key;
        uint32_t last; /* record of samples */
    } chains[NB_PARTITION_LIMIT];
};

static inline void nb_partition_index_clear(struct nb_partition_index *index)
{
    index->start_ms = UINT64_MAX;
    index->end_ms = index->count = 0;
}

/* The place of a key among the chains; `count` if it has none. */
uint32_t nb_partition_index_find(const struct nb_partition_index *index, uint64_t key);

/* Takes note of a record of samples. They may come in any order. */
void nb_partition_index_note(struct nb_partition_index *index, const struct nb_record *record);

void nb_partition_index_put(const struct nb_partition_index *index,
                            const struct nb_segment *segment, struct nb_writer *out);

/* Adds to what it has. */
void nb_partition_index_parse(struct nb_partition_index *index, const struct nb_segment *segment,
                              struct nb_cursor *cursor);

/* That of the open segment as it is now. */
void nb_partition_index_read(struct nb_partition_index *index, struct nb_reader *reader);
