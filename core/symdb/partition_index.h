/* Where each partition's chain of samples ends, so that a reader need not touch the others'.
 * A segment ends in one. An open segment has one every so often, and only what follows is read. */
#pragma once

#include "symdb/reader.h"

#define NB_PARTITION_LIMIT 255 /* in a segment */

struct nb_directory {
    uint64_t start_ms, end_ms; /* of all the samples, on the steady clock */
    uint32_t count;
    struct nb_chain {
        uint32_t key;
        uint32_t last; /* record of samples */
    } chains[NB_PARTITION_LIMIT];
};

static inline void nb_directory_clear(struct nb_directory *directory)
{
    directory->start_ms = UINT64_MAX;
    directory->end_ms = directory->count = 0;
}

/* The place of a key among the chains; `count` if it has none. */
uint32_t nb_directory_find(const struct nb_directory *directory, uint32_t key);

/* Takes note of a record of samples. They may come in any order. */
void nb_directory_note(struct nb_directory *directory, const struct nb_record *record);

void nb_directory_put(const struct nb_directory *directory, struct nb_pen *pen);

/* Adds to what it has. */
void nb_directory_take(struct nb_directory *directory, struct nb_cursor *cursor);

/* That of the open segment as it is now. */
void nb_directory_read(struct nb_directory *directory, struct nb_reader *reader);
