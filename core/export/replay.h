/* The store as the export queue. Batches are read back and handed to the exporter just before they
 * are sent, and what comes of each is written to the store's backlog.
 *
 * Live batches go at once. Those that an outage or an earlier run has left go when there is no live
 * one, the oldest first, at a bounded rate. A batch that the receiver fails on stays unsent, and is
 * passed over until the next pass through the backlog. */
#pragma once

#include "export/feed.h"
#include "symdb/store.h"

/* In samples. */
struct nb_replay_counts {
    uint64_t replayed, refused; /* of the backlog, whichever run left it */
    uint64_t undated;           /* from a boot whose clock was never set, so they cannot be sent */
};

struct nb_replay_place {
    uint32_t segment, offset;
    uint32_t done_ms; /* of the batch there */
};

struct nb_replay {
    struct nb_store *store;
    struct nb_exporter *exporter;
    struct nb_loader *loader;
    struct nb_replay_counts counts;

    struct nb_replay_place live;
    uint64_t live_mark;    /* the store's count of samples, when there was last no more */
    uint64_t crowded_ns;   /* since when there has been more than the queue takes; or NB_NEVER */
    uint32_t crowded_size; /* of the queue then */
    uint32_t era;          /* live tickets of an earlier one have become backlog */
    bool has_room;         /* for another gap; without it, all goes in order, as backlog */

    bool leaves_backlog; /* for the next run, since the user is waiting for this one to end */
    struct nb_replay_place old;
    uint64_t old_ns;                /* when the next may go */
    uint32_t floors[NB_TYPE_COUNT]; /* unsent batches below these are left for the next pass */
    uint64_t next_pass_ns;
    uint32_t idle_passes; /* in a row, that delivered nothing */
    uint32_t
        strikes; /* failures in a row of the oldest batch, while there is no room to pass over it */
    uint64_t delivered_mark; /* the exporter's count at the first of those */
    struct nb_boot known_boot;
    struct nb_segment_header header; /* of its segment, for the ticket to point at */
};

/* What nb_replay_new takes. */
size_t nb_replay_size(void);
struct nb_replay *nb_replay_new(struct nb_arena *arena, struct nb_store *store,
                                struct nb_exporter *exporter, enum nb_keeping keeping);

/* Before a window is stored. It may be called in the middle of a request. */
void nb_replay_begin_window(struct nb_replay *replay, uint64_t now_ns);

/* When nb_replay_step has work, or NB_NEVER. A step never waits. */
uint64_t nb_replay_due_ns(const struct nb_replay *replay);
void nb_replay_step(struct nb_replay *replay, uint64_t now_ns);

/* After each step of the exporter. */
void nb_replay_settle(struct nb_replay *replay, uint64_t now_ns);

/* Takes back from the queue all that the store has. */
void nb_replay_finish(struct nb_replay *replay);
