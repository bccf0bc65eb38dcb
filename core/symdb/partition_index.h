/* An index of each partition's last record of samples in a segment, so that a reader can follow one
 * partition's chain and skip the others. An index record ends a segment and recurs in an open one,
 * so a reader scans only the records after the last index. The caller owns the struct. */
#pragma once

#include "symdb/segment_reader.h"

#define NB_PARTITION_LIMIT 255 /* partitions in one segment */

struct nb_partition_index {
    uint64_t start_ms, end_ms; /* the span of all the samples, on the steady clock */
    uint32_t count;
    struct nb_chain {
        uint64_t key;
        uint32_t last; /* the offset of the partition's last record of samples */
    } chains[NB_PARTITION_LIMIT];
};

static inline void nb_partition_index_clear(struct nb_partition_index *index)
{
    index->start_ms = UINT64_MAX;
    index->end_ms = index->count = 0;
}

/* Returns the position of a key in `chains`, or `count` if the key is not there. */
uint32_t nb_partition_index_find(const struct nb_partition_index *index, uint64_t key);

/* Adds a record of samples to the index. Records may be added in any order. */
void nb_partition_index_note(struct nb_partition_index *index, const struct nb_record *record);

void nb_partition_index_put(const struct nb_partition_index *index,
                            const struct nb_segment *segment, struct nb_writer *out);

/* Merges the payload of an index record into `index`. */
void nb_partition_index_parse(struct nb_partition_index *index, const struct nb_segment *segment,
                              struct nb_cursor *cursor);

/* Builds the open segment's index from its last index record and the records after that. */
void nb_partition_index_read(struct nb_partition_index *index, struct nb_reader *reader);
