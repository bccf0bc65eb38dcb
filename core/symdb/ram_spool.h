/* The spool in RAM, for a run that has no store or whose store is failing. It holds the same
 * records as the store, in one fixed buffer. Its oldest segment is removed once that has been sent,
 * or when a new batch must have the room. */
#pragma once

#include "symdb/spool.h"

struct nb_ram_spool {
    struct nb_spool spool;
    struct nb_ram_segments segments;
    struct nb_writer output; /* over the free end of the buffer */
    bool is_segment_open;    /* the newest segment takes more batches */
    struct nb_gauge gauge;   /* in bytes; an overflow is a segment that was removed for room */
};

/* What nb_ram_spool_new needs beside the buffer. */
size_t nb_ram_spool_overhead(void);

/* Lives in the arena, and takes all of it. `types` is a mask of those that will be added. */
struct nb_ram_spool *nb_ram_spool_new(struct nb_arena *arena, struct nb_codec *codec,
                                      uint32_t types);

/* With `may_expire`, the oldest segments are removed to make room, and their samples counted. */
enum nb_write_result nb_ram_spool_add(struct nb_ram_spool *ram, const struct nb_profile *profile,
                                      bool may_expire);

/* Adds a batch only if it takes at most a quarter of the buffer, and no segment has to expire. */
NB_MUST_CHECK bool nb_ram_spool_add_small(struct nb_ram_spool *ram,
                                          const struct nb_profile *profile);

/* Removes the segments before `number`. */
void nb_ram_spool_remove_before(struct nb_ram_spool *ram, uint32_t number);

static inline uint32_t nb_ram_spool_used_bytes(const struct nb_ram_spool *ram)
{
    return ram->segments.starts[ram->segments.count];
}
