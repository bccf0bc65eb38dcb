/* A spool is what export reads: batches of records, and an account of which are still unsent. The
 * store is a spool on flash, and nb_ram_spool is a spool in RAM. Each of them embeds and owns a
 * struct nb_spool, which has what the two have in common. */
#pragma once

#include "symdb/batch.h"
#include "symdb/encoder.h"
#include "symdb/format/backlog.h"

/* In samples. All but `expired_inherited` count only this run's samples. */
struct nb_spool_counts {
    uint64_t written;
    uint64_t unsent;            /* a level, which falls as samples are sent */
    uint64_t unsent_lost;       /* found damaged or missing while they were unsent */
    uint64_t expired;           /* removed to make room while they were unsent */
    uint64_t expired_inherited; /* like `expired`, but written by earlier runs */
};

struct nb_spool {
    struct nb_encoder encoder;
    struct nb_reader reader; /* lent to the delivery policy */
    struct nb_backlog backlog;
    struct nb_spool_counts counts;
    uint32_t own_batches[NB_TYPE_COUNT]; /* by type, the first batch of this run */
    uint32_t private_types;              /* as in nb_store_setup */
    uint32_t changes;                    /* rises with each batch that is written */

    /* The batches of the latest request, and how many of their samples have expired since. */
    struct nb_in_flight {
        enum nb_type type;
        uint32_t first, end;
        uint64_t expired;
    } in_flight;
    bool needs_recount; /* unsent batches may have been lost since the last recount */
};

/* What some segments really hold, as read from their records' heads. */
struct nb_segment_counts {
    uint64_t samples;
    uint64_t unsent, unsent_inherited; /* the unsent samples of this run, and of earlier runs */
    uint64_t in_flight;           /* the unsent samples that are in the latest request's batches */
    uint32_t own_batches;         /* how many batches of this run are unsent */
    uint32_t ends[NB_TYPE_COUNT]; /* by type, one past the last unsent batch */
};

/* Where a search for a batch starts. */
struct nb_spool_position {
    uint32_t segment, offset;
};

/* The table of written symbols takes all of the arena. The caller sets up the reader's segments. */
void nb_spool_init(struct nb_spool *spool, struct nb_arena *arena, struct nb_codec *codec,
                   struct nb_writer *output);

/* Counts a batch that the encoder has written in full. */
void nb_spool_note_batch(struct nb_spool *spool, const struct nb_profile *profile);

/* Adds a segment's contents to `found`. It leaves the codec's buffers alone. */
void nb_spool_count_segment(struct nb_spool *spool, uint32_t number,
                            struct nb_segment_counts *found);

/* Counts a segment's unsent samples as expired, and takes its batches off the backlog. */
void nb_spool_expire_segment(struct nb_spool *spool, uint32_t number);

/* Finds the first batch at or after `position`, moves `position` to it, and leaves its segment open
 * in the reader. If there is no batch, `position` stays in the last segment. */
NB_MUST_CHECK bool nb_spool_find_batch(struct nb_spool *spool, struct nb_spool_position *position,
                                       struct nb_batch *batch);

/* Returns the time within a batch from which it is unsent, or NB_NONE if none of it is unsent. */
static inline uint32_t nb_spool_unsent_from_ms(const struct nb_spool *spool,
                                               const struct nb_batch *batch)
{
    const uint32_t from_ms = nb_unsent_from_ms(&spool->backlog.types[batch->type], batch->number);
    return from_ms < batch->duration_ms ? from_ms : NB_NONE;
}
