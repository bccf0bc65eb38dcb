/* A spool is what export reads: batches of records, and an account of which are still unsent. The
 * store is a spool on flash, and nb_ram_spool is one in RAM. This file has what the two share. */
#pragma once

#include "symdb/batch.h"
#include "symdb/encoder.h"
#include "symdb/format/backlog.h"

/* In samples. All but the last count only this run's samples. */
struct nb_spool_counts {
    uint64_t written;
    uint64_t unsent;            /* now */
    uint64_t unsent_lost;       /* found damaged or missing while they were unsent */
    uint64_t expired;           /* removed to make room while they were unsent */
    uint64_t expired_inherited; /* likewise, of earlier runs */
};

struct nb_spool {
    struct nb_encoder encoder;
    struct nb_reader reader; /* lent to the exporter */
    struct nb_backlog backlog;
    struct nb_spool_counts counts;
    uint32_t own_batches[NB_TYPE_COUNT]; /* by type, the first batch of this run */
    uint32_t changes;                    /* rises with each batch that is written */

    /* The batches of the latest request, and how many of their samples have expired since it was
     * built. */
    struct nb_in_flight {
        enum nb_type type;
        uint32_t first, end;
        uint64_t expired;
    } in_flight;
    bool needs_recount; /* some unsent batches have gone since the last recount */
};

/* What some segments really hold, as read from their records' heads. */
struct nb_segment_counts {
    uint64_t samples;
    uint64_t unsent, unsent_inherited; /* of those samples: from this run, and from earlier runs */
    uint64_t in_flight;           /* of the unsent samples, those in the latest request's batches */
    uint32_t own_batches;         /* the unsent batches of this run */
    uint32_t ends[NB_TYPE_COUNT]; /* by type, one past the last unsent batch */
};

/* Where a search for a batch starts. */
struct nb_spool_position {
    uint32_t segment, offset;
};

/* The table of written symbols takes all of the arena. The caller sets up the reader's segments. */
void nb_spool_init(struct nb_spool *spool, struct nb_arena *arena, struct nb_codec *codec,
                   struct nb_writer *output);

/* Takes note of a batch that the encoder has written whole. */
void nb_spool_note_batch(struct nb_spool *spool, const struct nb_profile *profile);

/* Adds a segment to the census. It leaves the codec's buffers alone. */
void nb_spool_count_segment(struct nb_spool *spool, uint32_t number,
                            struct nb_segment_counts *found);

/* Counts what is unsent in a segment that is about to be removed, and takes it off the backlog. */
void nb_spool_expire_segment(struct nb_spool *spool, uint32_t number);

/* Finds the first batch from `place` on, and moves `place` to it. It leaves that batch's segment
 * open in the reader. If there is no batch, `place` stays in the last segment. */
NB_MUST_CHECK bool nb_spool_find_batch(struct nb_spool *spool, struct nb_spool_position *position,
                                       struct nb_batch *batch);

/* The time from which a batch is unsent; NB_NONE if all of it has been dealt with. */
static inline uint32_t nb_spool_unsent_from_ms(const struct nb_spool *spool,
                                               const struct nb_batch *batch)
{
    const uint32_t from_ms = nb_unsent_from_ms(&spool->backlog.types[batch->type], batch->number);
    return from_ms < batch->duration_ms ? from_ms : NB_NONE;
}
