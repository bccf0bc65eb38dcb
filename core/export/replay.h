/* Chooses which of a spool's batches to send next, and records each result in the spool.
 *
 * New batches, called live, go first and in order. In RAM every batch stays live. In a store, the
 * batches that an outage or an earlier run has left are the backlog. The backlog is sent when there
 * is no live batch, oldest first, at a bounded rate. A batch that the receiver fails on is skipped
 * until the next pass through the backlog. The spool, the store and the delivery policy are
 * borrowed. This code reads no clock, so a test can step it. */
#pragma once

#include "export/delivery_policy.h"
#include "symdb/store.h"

/* In samples of the backlog, whichever run wrote them. */
struct nb_replay_counts {
    uint64_t replayed, refused;
    uint64_t undated; /* not sent, because the wall clock was never set in their boot */
};

struct nb_replay {
    struct nb_spool *spool;
    struct nb_store *store; /* NULL for the spool in RAM */
    struct nb_delivery_policy *policy;
    struct nb_replay_counts counts;
    struct nb_segment_header header; /* the latest delivery's; in RAM, the whole run's */

    struct nb_spool_position live; /* no live batch lies before this position */
    uint32_t seen_changes;         /* the spool's `changes` when there was last no live batch */
    uint64_t behind_ns; /* since when each window has found live batches waiting; or NB_NEVER */
    bool allows_live; /* false while the backlog is short of ranges: every batch is then backlog */

    struct nb_spool_position pass; /* how far the pass through the backlog has got */
    uint64_t rate_due_ns; /* when the rate limit allows a batch; NB_NEVER before the first window */
    uint32_t pass_starts[NB_TYPE_COUNT]; /* by type; lower batches wait for the next pass */
    uint64_t next_pass_ns;
    uint32_t idle_passes;       /* consecutive passes that delivered nothing */
    uint32_t oldest_failures;   /* consecutive failures of an oldest batch that cannot be skipped */
    uint64_t delivered_before;  /* the delivery policy's delivered samples at the first of those
                                   failures */
    struct nb_boot cached_boot; /* for nb_reader_correct_clock */
};

void nb_replay_init(struct nb_replay *replay, struct nb_spool *spool, struct nb_store *store,
                    struct nb_delivery_policy *policy);

/* Call this before a window is added to a store. If the receiver is out of reach, or sending has
 * long been behind, the live batches become backlog, so that the new window goes first. */
void nb_replay_begin_window(struct nb_replay *replay, bool is_offline, uint64_t now_ns);

/* These return whether a live batch may be waiting, and when the backlog is due (or NB_NEVER). */
bool nb_replay_has_live(const struct nb_replay *replay);
uint64_t nb_replay_backlog_due_ns(const struct nb_replay *replay);

/* These fill in a delivery and leave its segment open, or return false if they find none for now.
 * `clock` is this boot, with the latest setting of its wall clock. */
NB_MUST_CHECK bool nb_replay_next_live(struct nb_replay *replay, const struct nb_boot *clock,
                                       struct nb_delivery *delivery);
NB_MUST_CHECK bool nb_replay_next_backlog(struct nb_replay *replay, const struct nb_boot *clock,
                                          struct nb_delivery *delivery);

/* Records a delivery's result. Call it after each request, and if no request could be built. */
void nb_replay_conclude(struct nb_replay *replay, const struct nb_delivery *delivery,
                        enum nb_disposition disposition, uint64_t now_ns);
