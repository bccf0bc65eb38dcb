/* Chooses which of a spool's batches goes next, and writes what came of each to the spool's
 * backlog.
 *
 * Live batches go first, in order. In RAM every batch stays live. In a store, the batches that an
 * outage or an earlier run has left are the backlog. That goes when there is no live batch, the
 * oldest first, at a bounded rate. A batch that the receiver fails on is passed over until the next
 * pass through the backlog. It reads no clock, so a test can step it. */
#pragma once

#include "export/exporter.h"
#include "symdb/store.h"

/* In samples of the backlog, whichever run left them. */
struct nb_replay_counts {
    uint64_t replayed, refused;
    uint64_t undated; /* from a boot whose clock was never set, so they cannot be sent */
};

struct nb_replay {
    struct nb_spool *spool;
    struct nb_store *store; /* NULL for the spool in RAM */
    struct nb_exporter *exporter;
    struct nb_replay_counts counts;
    struct nb_segment_header header; /* of the latest delivery's segment; in RAM, this run's */

    struct nb_spool_position live; /* no live batch lies before it */
    uint32_t seen_changes;         /* the spool's count, when there was last no live batch */
    uint64_t behind_ns; /* since when each window has found live batches waiting; or NB_NEVER */
    bool allows_live; /* for another range in the backlog; without it, all goes in order, as backlog
                       */

    struct nb_spool_position pass; /* where the pass through the backlog has got to */
    uint64_t
        rate_due_ns; /* when the rate lets the next batch go; NB_NEVER before the first window */
    uint32_t pass_starts[NB_TYPE_COUNT]; /* unsent batches below these are left for the next pass */
    uint64_t next_pass_ns;
    uint32_t idle_passes; /* in a row, that delivered nothing */
    uint32_t
        oldest_failures; /* failures in a row of the oldest batch, while it cannot be passed over */
    uint64_t delivered_before; /* the exporter's count at the first of those */
    struct nb_boot cached_boot;
};

void nb_replay_init(struct nb_replay *replay, struct nb_spool *spool, struct nb_store *store,
                    struct nb_exporter *exporter);

/* Before a window is added to a store. If the receiver is out of reach, or has long been falling
 * behind, the live batches become backlog, so that the new window goes first. */
void nb_replay_begin_window(struct nb_replay *replay, bool is_offline, uint64_t now_ns);

/* Whether a live batch may be waiting; and when the backlog's next batch may go, or NB_NEVER. */
bool nb_replay_has_live(const struct nb_replay *replay);
uint64_t nb_replay_backlog_due_ns(const struct nb_replay *replay);

/* Each fills in a delivery, and leaves its segment open. False if they find none for now. `clock`
 * is this boot's, as last set. */
NB_MUST_CHECK bool nb_replay_next_live(struct nb_replay *replay, const struct nb_boot *clock,
                                       struct nb_delivery *delivery);
NB_MUST_CHECK bool nb_replay_next_backlog(struct nb_replay *replay, const struct nb_boot *clock,
                                          struct nb_delivery *delivery);

/* After each request, and for a delivery of which no request could be made. */
void nb_replay_conclude(struct nb_replay *replay, const struct nb_delivery *delivery,
                        enum nb_disposition disposition, uint64_t now_ns);
