/* A delivery is the part of a spool that goes to the receiver in one request: a batch, a slice of a
 * batch, or several batches merged to fit a data budget. Its pointers are borrowed. */
#pragma once

#include "symdb/spool.h"

struct nb_delivery {
    /* ---- Set by the code that chooses the delivery ---- */
    struct nb_reader *reader; /* has the batch's segment open */
    const struct nb_segment_header *header;
    uint32_t segment;
    struct nb_batch batch;
    struct nb_slice slice;  /* building the request may shorten the slice */
    struct nb_spool *spool; /* where to find later batches to merge; NULL to merge none */
    bool is_durable;        /* the batch is in a store, so it can wait without loss */
    bool is_backlog;        /* an outage or an earlier run left the batch unsent */
    bool is_inherited;      /* an earlier run wrote the batch, so this run's counts omit it */
    bool is_last_try;       /* give up if the receiver fails on the batch again */

    /* ---- Set as the request is built ---- */
    uint32_t end_batch; /* one past the number of the last batch in the request */
    uint32_t samples;
    uint32_t combined;      /* of `samples`, the totals that were added into another total */
    uint32_t under_dropped; /* of the other samples, those whose stack ends in [dropped] */
    uint32_t lost;          /* samples that did not fit the profile, and are not in `samples` */
};

/* What has become of a delivery. */
enum nb_disposition {
    NB_UNSENT, /* the delivery is to be tried again */
    NB_DELIVERED,
    NB_GIVEN_UP,
    NB_DEFERRED, /* the batch stays in the store, and later batches may go before it */
};
