/* A delivery is the part of a spool that goes to the receiver in one request: a batch, a slice of
 * one, or several batches that a data budget has made into one. */
#pragma once

#include "symdb/spool.h"

struct nb_delivery {
    /* ---- Set by whoever chooses it ---- */
    struct nb_reader *reader; /* in which the batch's segment is open */
    const struct nb_segment_header *header;
    uint32_t segment;
    struct nb_batch batch;
    struct nb_slice slice;  /* the request may end it earlier */
    struct nb_spool *spool; /* whose later batches may be merged into this one; or NULL */
    bool is_durable;        /* it is in a store, so it can be left for later without loss */
    bool is_backlog;        /* an outage or an earlier run has left it */
    bool is_inherited;      /* from an earlier run, so it is not in this run's accounts */
    bool is_last_try;       /* if the receiver fails on it again, it is given up */

    /* ---- Set as the request is built ---- */
    uint32_t end_batch; /* one past the number of the last batch in the request */
    uint32_t samples;
    uint32_t combined;      /* of those, the totals that went into another total */
    uint32_t under_dropped; /* of the others, those whose stack ends in [dropped] */
    uint32_t lost;          /* further samples, that fit no profile */
};

/* What has become of a delivery. */
enum nb_disposition {
    NB_UNSENT, /* it is to be tried again */
    NB_DELIVERED,
    NB_GIVEN_UP,
    NB_DEFERRED, /* it stays in the store, and later batches may go before it */
};
