/* Profiles that wait to be sent, packed and compressed, the oldest first.
 *
 * They are kept as profiles and not as requests, since much is only known when one goes out: the
 * wall clock, the compression and the size that the receiver takes, and what the budget allows. */
#pragma once

#include "compress/gzip.h"
#include "profile/profile.h"
#include "symdb/segment_header.h"

/* What goes with a profile. One that is not from a store has only its id. */
struct nb_ticket {
    uint8_t id[16];
    const struct nb_segment_header *header; /* its clock, periods and labels, if not this run's */
    uint64_t clock_offset_ns;               /* Unix time less steady time, as the store has it */
    uint32_t lost;       /* samples of its part of the batch that would not fit a profile */
    uint32_t first, end; /* its batches: several, once they are merged */
    uint32_t from_ms;    /* where its part of the batch starts */
    uint32_t era;        /* the replay's */
    bool reaches_end;    /* of the batch */
    bool is_stored;      /* so it is not lost if it leaves the queue unsent */
    bool is_backlog;
    bool is_last_try;  /* if the receiver fails on it again, it is given up */
    bool is_inherited; /* from an earlier run, so it is not in this one's accounts */
};

struct nb_queued {
    _Alignas(8) uint64_t start_ns;
    uint64_t clock_offset_ns; /* at its first attempt, so that a retry sends the same bytes */
    uint32_t duration_ms;
    uint32_t done_ms; /* what lies before this has been dealt with */
    uint32_t samples; /* in the rest */
    uint32_t size;    /* of the bytes that follow */
    struct nb_ticket ticket;
    enum nb_type type;
    bool may_have_arrived;
};

struct nb_queue {
    struct nb_gzip *gzip;
    uint8_t *bytes;
    uint32_t used;
    uint32_t count;
    bool first_is_out; /* so it must stay */
    struct nb_gauge gauge;
    uint64_t evicted; /* samples */
};

enum nb_admission {
    NB_ADMITTED,
    NB_ADMISSION_TOO_LARGE, /* even for an empty queue */
    NB_ADMISSION_NO_ROOM,
};

/* Takes all of the arena. `gzip` is only used during a call. */
void nb_queue_init(struct nb_queue *queue, struct nb_arena *arena, struct nb_gzip *gzip);

/* With `may_evict`, the oldest make room. If `ticket` is NULL, the profile gets a random id. */
enum nb_admission nb_queue_push(struct nb_queue *queue, struct nb_profile *profile,
                                const struct nb_ticket *ticket, bool may_evict);

/* Valid until an earlier one is removed. */
struct nb_queued *nb_queue_at(const struct nb_queue *queue, uint32_t index);
void nb_queue_remove(struct nb_queue *queue, uint32_t index);

/* The samples that only the queue has: those that are not also in the store. */
uint64_t nb_queue_count_unstored(const struct nb_queue *queue);

/* As nb_profile_unpack. */
NB_MUST_CHECK bool nb_queue_unpack(struct nb_queue *queue, uint32_t index,
                                   struct nb_profile *profile);

/* Into the profile as it was when pushed. It clears the string table if it must. */
NB_MUST_CHECK bool nb_queue_load(struct nb_queue *queue, uint32_t index,
                                 struct nb_profile *profile);
