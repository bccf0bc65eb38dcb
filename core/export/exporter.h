/* The policy for sending one delivery: how large its request may be, what the data budget allows,
 * and what each answer of the receiver means for the delivery and for the next attempt. It counts
 * every sample that it is done with. It reads no clock and touches no socket, so a test can step
 * it. */
#pragma once

#include "export/otlp_client.h"
#include "net/backoff.h"
#include "net/data_budget.h"

/* What a request costs on the wire beside its body and the user's headers: our headers, the reply,
 * and the packets' own headers. */
#define NB_REQUEST_OVERHEAD 1100

struct nb_export_counts {
    uint64_t delivered, failed, rejected; /* samples */
    uint64_t combined;      /* totals that went into another total with the same stack */
    uint64_t under_dropped; /* of the delivered samples, those whose stack ends in [dropped] */
    uint64_t requests, failed_requests, retries;
};

struct nb_exporter {
    struct nb_request_builder builder;
    struct nb_otlp_client client;
    const struct nb_data_budget *budget;
    struct nb_backoff backoff;
    struct nb_backoff
        backlog_backoff; /* for the backlog's refusals, which say nothing about live data */
    struct nb_export_counts counts;

    size_t plain_limit; /* of a body before compression: what the receiver takes */
    size_t body_limit;  /* of a body after compression: what the link carries in time */
    uint64_t hold_ns;   /* until when the data budget holds the next request back; or 0 */
    size_t held_size;   /* of that request's body, until it goes; later batches then go with it */

    /* A request that may have arrived is sent again with the same batches, and so the same ids. */
    struct {
        const struct nb_reader *reader; /* NULL if there is no such request */
        enum nb_type type;
        uint32_t first_batch, end_batch;
    } unconfirmed;

    bool is_ending; /* no more will be added, so nothing is held back to be merged */
    bool has_warned;
    bool is_probing_gzip; /* the next request goes with gzip, to see if zstd was why one was refused
                           */
    bool is_shut_out;     /* the latest request was refused for its sender, and is kept */
    bool failing;         /* the latest live delivery was given up */
};

/* The least arena that will do. */
size_t nb_exporter_size(const struct nb_export_config *config);

/* Takes all of the arena. */
void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *arena,
                      const struct nb_export_config *config, struct nb_profile *profile,
                      struct nb_load_options load_options, const struct nb_data_budget *budget,
                      struct nb_dialer *dialer);

/* The earliest time for the next attempt. */
static inline uint64_t nb_exporter_due_ns(const struct nb_exporter *exporter)
{
    return NB_MAX(exporter->backoff.retry_ns, exporter->hold_ns);
}

/* Ends a hold if the budget could by now pay for the request that was held. */
void nb_exporter_reconsider_hold(struct nb_exporter *exporter);

enum nb_preparation {
    NB_REQUEST_READY,
    NB_REQUEST_HELD, /* for the budget; the builder's profile has what the request would have */
    NB_REQUEST_IMPOSSIBLE, /* so the delivery has been given up */
};

/* Builds the delivery's request. */
enum nb_preparation nb_exporter_prepare(struct nb_exporter *exporter, struct nb_delivery *delivery,
                                        uint64_t now_ns);

/* Takes the outcome of that request, which began at the client's `start_ns`. */
enum nb_disposition nb_exporter_conclude(struct nb_exporter *exporter,
                                         const struct nb_delivery *delivery,
                                         const struct nb_response_status *status, uint64_t now_ns);
