/* The spool in RAM, for a run that has no store or whose store is failing. It holds the same
 * records as the store, in one fixed buffer in an arena. The oldest segment is removed once its
 * batches have been sent, or when a new batch needs the room. */
#pragma once

#include "symdb/spool.h"

struct nb_ram_spool {
    struct nb_spool spool;
    struct nb_ram_segments segments;
    struct nb_writer output; /* writes to the free end of the buffer */
    uint8_t time_shift;   /* a batch that waits behind others has times as coarse as the sampling */
    bool is_segment_open; /* the newest segment takes more batches */
    struct nb_gauge gauge; /* in bytes; an overflow is a segment that was removed for room */
};

/* Returns the bytes that nb_ram_spool_new needs besides the buffer. */
size_t nb_ram_spool_overhead(void);

/* Takes all of the arena. `types` is a mask of the sample types that will be added. */
struct nb_ram_spool *nb_ram_spool_new(struct nb_arena *arena, struct nb_codec *codec,
                                      uint32_t types, uint64_t period_ns);

/* Adds a profile as a batch. With `may_expire`, the oldest segments are removed to make room. */
enum nb_write_result nb_ram_spool_add(struct nb_ram_spool *ram, const struct nb_profile *profile,
                                      bool may_expire);

/* Adds a batch only if it takes at most a quarter of the buffer, and no segment has to expire. */
NB_MUST_CHECK bool nb_ram_spool_add_small(struct nb_ram_spool *ram,
                                          const struct nb_profile *profile);

/* Removes the segments before `number`. Their unsent samples are counted as expired. */
void nb_ram_spool_remove_before(struct nb_ram_spool *ram, uint32_t number);

static inline uint32_t nb_ram_spool_used_bytes(const struct nb_ram_spool *ram)
{
    return ram->segments.starts[ram->segments.count];
}
