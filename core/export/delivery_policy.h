/* The policy for sending one delivery: how large its request may be, what the data budget allows,
 * and what each answer of the receiver means for the delivery and for the next attempt. It counts
 * every sample that is delivered or given up. It reads no clock and touches no socket, so a test
 * can step it. Its buffers are in an arena, and the profile, budget and dialer are borrowed. */
#pragma once

#include "export/otlp_client.h"
#include "net/backoff.h"
#include "net/data_budget.h"

/* An estimate of the bytes that a request costs on the wire besides its body and the user's
 * headers: our headers, the reply, and the packet headers. */
#define NB_REQUEST_OVERHEAD 1100

struct nb_export_counts {
    uint64_t delivered, failed, rejected; /* samples */
    uint64_t combined;      /* totals that were added into another total with the same stack */
    uint64_t under_dropped; /* of the delivered samples, those whose stack ends in [dropped] */
    uint64_t requests, failed_requests, retries;
};

struct nb_delivery_policy {
    struct nb_request_builder builder;
    struct nb_otlp_client client;
    const struct nb_data_budget *budget;
    struct nb_backoff backoff;
    struct nb_backoff backlog_backoff; /* separate, as old batches may fail and new ones not */
    struct nb_export_counts counts;

    size_t plain_limit; /* the most bytes before compression that the receiver takes */
    size_t body_limit;  /* the most bytes after compression that the link carries in time */
    uint64_t hold_ns;   /* until when the data budget holds the next request back; or 0 */
    size_t held_size;   /* the held request's body size, or 0; later batches are merged into it */

    /* A request that may have arrived is sent again with the same batches, and so the same ids. */
    struct {
        const struct nb_reader *reader; /* NULL if there is no such request */
        enum nb_type type;
        uint32_t first_batch, end_batch;
    } unconfirmed;

    bool is_ending; /* no more will be added, so nothing is held back to be merged */
    bool has_warned;
    bool is_probing_gzip; /* requests use gzip, to see whether zstd caused the last refusal */
    bool is_denied; /* the receiver refused our token or address, and the store kept the batch */
    bool failing;   /* the latest live delivery was given up */
};

/* Returns the smallest arena that nb_delivery_policy_init accepts, in bytes. */
size_t nb_delivery_policy_size(const struct nb_export_config *config);

/* Takes all of the arena. */
void nb_delivery_policy_init(struct nb_delivery_policy *policy, struct nb_arena *arena,
                             const struct nb_export_config *config, struct nb_profile *profile,
                             struct nb_load_options load_options,
                             const struct nb_data_budget *budget, struct nb_dialer *dialer);

/* Returns the earliest time for the next attempt. */
static inline uint64_t nb_delivery_policy_due_ns(const struct nb_delivery_policy *policy)
{
    return NB_MAX(policy->backoff.retry_ns, policy->hold_ns);
}

/* Returns the size of the largest body that the data budget can pay for now, in bytes. */
size_t nb_delivery_policy_affordable_size(const struct nb_delivery_policy *policy);

/* Changes the compression or the token, if the receiver has refused that and there is another to
 * try. Returns whether the request should go again at once. */
bool nb_delivery_policy_adapt(struct nb_delivery_policy *policy,
                              const struct nb_response_status *status);

/* Ends a hold if the budget could by now pay for the request that was held. */
void nb_delivery_policy_reconsider_hold(struct nb_delivery_policy *policy);

enum nb_preparation {
    NB_REQUEST_READY,
    NB_REQUEST_HELD,       /* by the data budget; the builder's profile still has the samples */
    NB_REQUEST_IMPOSSIBLE, /* the delivery has been given up */
};

/* Builds the delivery's request. */
enum nb_preparation nb_delivery_policy_prepare(struct nb_delivery_policy *policy,
                                               struct nb_delivery *delivery, uint64_t now_ns);

/* Handles the outcome of the delivery's request, and says what is to become of the delivery. */
enum nb_disposition nb_delivery_policy_conclude(struct nb_delivery_policy *policy,
                                                const struct nb_delivery *delivery,
                                                const struct nb_response_status *status,
                                                uint64_t now_ns);
