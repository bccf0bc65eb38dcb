#include "export/delivery_policy.h"

#include "base/log.h"
#include "os/clock.h"
#include "os/random.h"
#include "profile/reduce.h"

/* The largest body before compression. It is under gRPC's 4 MiB and Pyroscope's 2 MB burst. */
#define PLAIN_LIMIT NB_MIB
#define LEAST_BODY_LIMIT (2 * NB_KIB)
#define LIMIT_RESET_REQUESTS 1000 /* after this many requests, `plain_limit` is reset */

/* A smaller body would have little but [dropped] in it, so the budget is saved up for this much. */
#define LEAST_USEFUL_BODY NB_KIB

#define LEAST_HOLD_NS (250 * NB_NS_PER_MS)

/* A profile that the budget cannot pay for is held, and later batches are merged into it, until it
 * is this old or this large. It is then folded to fit. */
#define LONGEST_GROWTH_NS (300 * NB_NS_PER_S)
#define LARGEST_GROWTH_SAMPLES 50000

/* A batch of the backlog is folded only once this fraction of the budget has been saved up. */
#define BACKLOG_SAVINGS_FRACTION 8

/* The part of a request's cost on the wire that goes to framing and acknowledgements. */
#define FRAMING_PERCENT 10

size_t nb_delivery_policy_size(const struct nb_export_config *config)
{
    return nb_otlp_client_size(config->protocol) + nb_request_builder_size(config->compression);
}

void nb_delivery_policy_init(struct nb_delivery_policy *policy, struct nb_arena *arena,
                             const struct nb_export_config *config, struct nb_profile *profile,
                             struct nb_load_options load_options,
                             const struct nb_data_budget *budget, struct nb_dialer *dialer)
{
    const char *address = config->receiver.endpoint.authority;
    *policy = (struct nb_delivery_policy){
        .budget = budget,
        .backoff = {"export to", "exporting to", address, .headers = config->headers},
        .backlog_backoff = {"send stored profiles to", "", address, .headers = config->headers},
        .plain_limit = PLAIN_LIMIT,
        .body_limit = PLAIN_LIMIT,
    };
    load_options.attributes = config->attributes;
    nb_otlp_client_init(&policy->client, arena, config, dialer);
    nb_request_builder_init(&policy->builder, arena, config, profile, load_options);
}

/* ---- Counting samples ---- */

static void count_samples(const struct nb_profile *profile, struct nb_delivery *delivery)
{
    delivery->samples = nb_profile_sample_count(profile, nb_profile_all(profile));
    delivery->under_dropped = nb_profile_dropped(profile);
    delivery->combined = 0;
    for (struct nb_sample_range alike = {0};
         !nb_type_has_times(profile->type) && alike.first + alike.count < profile->count;) {
        alike = nb_profile_alike(profile, alike.first + alike.count);
        const uint32_t combined = nb_profile_sample_count(profile, alike) - 1;
        const struct nb_node *leaf = nb_profile_node(profile, profile->samples[alike.first].stack);
        delivery->combined += combined;
        delivery->under_dropped -= leaf->item == NB_LOCATION_DROPPED ? combined : 0;
    }
}

/* Adds the delivery's samples to `*count`, which is a field of the delivery policy's `counts`. */
static enum nb_disposition count_delivery(struct nb_delivery_policy *policy,
                                          const struct nb_delivery *delivery, uint64_t *count)
{
    struct nb_export_counts *counts = &policy->counts;
    const bool is_delivered = count == &counts->delivered;
    if (!delivery->is_inherited) {
        *count += delivery->samples - (is_delivered ? delivery->combined : 0);
        counts->failed += delivery->lost;
        counts->combined += is_delivered ? delivery->combined : 0;
        counts->under_dropped += is_delivered ? delivery->under_dropped : 0;
    }
    if (!delivery->is_backlog && delivery->samples > 0)
        policy->failing = !is_delivered;
    policy->unconfirmed.reader = NULL;
    return is_delivered ? NB_DELIVERED : NB_GIVEN_UP;
}

/* ---- From a delivery to a request ---- */

static bool encode(struct nb_delivery_policy *policy, const struct nb_delivery *delivery,
                   size_t limit)
{
    return nb_request_builder_encode(&policy->builder, delivery, policy->plain_limit, limit);
}

/* Shrinks the profile until its request fits. Halving loses nothing, so it comes before folding. */
static bool encode_what_fits(struct nb_delivery_policy *policy, struct nb_delivery *delivery)
{
    struct nb_profile *profile = policy->builder.profile;
    for (uint32_t least = 0; !encode(policy, delivery, policy->body_limit);) {
        policy->builder.gauge.overflows++;
        if (nb_profile_halve(profile))
            delivery->slice.to_ms = delivery->slice.from_ms + profile->duration_ms;
        else if (!nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

size_t nb_delivery_policy_affordable_size(const struct nb_delivery_policy *policy)
{
    const struct nb_connection *connection = &policy->client.connection;
    uint64_t fixed =
        NB_REQUEST_OVERHEAD + (connection->state == NB_OPEN ? 0 : connection->opening_bytes);
    for (const char *const *field = policy->client.config->headers; *field; field++)
        fixed += strlen(*field) + 4;
    uint64_t credit = NB_MIN(nb_data_budget_for_profile(policy->budget), 2 * PLAIN_LIMIT);
    return nb_percent((size_t)(credit - NB_MIN(fixed, credit)), 100 - FRAMING_PERCENT);
}

void nb_delivery_policy_reconsider_hold(struct nb_delivery_policy *policy)
{
    if (nb_delivery_policy_affordable_size(policy) >= policy->held_size)
        policy->hold_ns = 0;
}

/* Folds the request until the budget can pay for it, or holds it back and returns false. With
 * `may_grow`, later batches could still be merged into the request. */
static bool fit_budget(struct nb_delivery_policy *policy, const struct nb_delivery *delivery,
                       bool may_grow, uint64_t now_ns)
{
    const struct nb_data_budget *budget = policy->budget;
    struct nb_profile *profile = policy->builder.profile;
    const size_t limit = nb_delivery_policy_affordable_size(policy);
    policy->held_size = policy->builder.size;
    if (policy->builder.size <= limit)
        return true;
    policy->hold_ns = profile->start_ns + NB_MIN(LONGEST_GROWTH_NS, budget->period_ns / 4);
    if (may_grow && !policy->is_ending && now_ns < policy->hold_ns &&
        nb_profile_sample_count(profile, nb_profile_all(profile)) < LARGEST_GROWTH_SAMPLES)
        return false;

    policy->hold_ns = now_ns + NB_MAX(budget->period_ns / 1000, LEAST_HOLD_NS);
    if (delivery->is_backlog &&
        nb_data_budget_for_profile(budget) < budget->bytes / BACKLOG_SAVINGS_FRACTION)
        return false;
    if (!policy->is_ending && limit < NB_MIN(LEAST_USEFUL_BODY, budget->bytes / 32))
        return false;
    nb_profile_coarsen(profile);
    for (uint32_t least = 0; !encode(policy, delivery, limit);) {
        if (limit == 0 || !nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

enum nb_preparation nb_delivery_policy_prepare(struct nb_delivery_policy *policy,
                                               struct nb_delivery *delivery, uint64_t now_ns)
{
    struct nb_request_builder *builder = &policy->builder;
    const struct nb_batch *batch = &delivery->batch;
    const bool is_repeat = policy->unconfirmed.reader == delivery->reader &&
                           policy->unconfirmed.type == batch->type &&
                           policy->unconfirmed.first_batch == batch->number;
    const bool may_merge = delivery->spool && delivery->slice.from_ms == 0 &&
                           !nb_type_is_snapshot(batch->type) && !nb_type_is_level(batch->type);
    bool may_grow = may_merge && !is_repeat;
    if (may_merge && is_repeat && policy->unconfirmed.end_batch > batch->number + 1)
        nb_request_builder_merge(builder, delivery, policy->unconfirmed.end_batch);
    else
        nb_request_builder_load(builder, delivery);

    bool is_encoded = builder->profile->count > 0 && encode_what_fits(policy, delivery);
    if (is_encoded && may_grow &&
        (policy->held_size > 0 || builder->size > nb_delivery_policy_affordable_size(policy)) &&
        delivery->spool->backlog.types[batch->type].next > batch->number + 1) {
        may_grow = nb_request_builder_merge(builder, delivery, NB_NONE);
        is_encoded = encode_what_fits(policy, delivery);
    }
    if (is_encoded && !fit_budget(policy, delivery, may_grow, now_ns))
        return NB_REQUEST_HELD;
    policy->hold_ns = policy->held_size = 0;
    count_samples(builder->profile, delivery);
    if (is_encoded)
        return NB_REQUEST_READY;

    if (delivery->samples > 0) {
        struct nb_error error = {"no request is small enough; raise the receiver's limit on size"};
        nb_backoff_log_failure(&policy->backoff, &error, true);
        policy->plain_limit = policy->body_limit = PLAIN_LIMIT;
    }
    count_delivery(policy, delivery, &policy->counts.failed);
    return NB_REQUEST_IMPOSSIBLE;
}

/* ---- From an outcome to the next attempt ---- */

static void log_compression(const struct nb_delivery_policy *policy, enum nb_compression refused)
{
    nb_log("%s does not take %s, so requests now go %s", policy->backoff.address,
           nb_compression_name(refused),
           policy->builder.compression == NB_COMPRESSION_GZIP ? "with gzip" : "uncompressed");
}

/* Changes the compression if the receiver may have refused it. Returns whether to send again. */
static bool lower_compression(struct nb_delivery_policy *policy,
                              const struct nb_response_status *status)
{
    enum nb_compression *compression = &policy->builder.compression;
    const enum nb_compression refused = *compression;
    if (status->outcome == NB_OUTCOME_WRONG_COMPRESSION && refused != NB_COMPRESSION_NONE) {
        *compression = refused == NB_COMPRESSION_ZSTD ? NB_COMPRESSION_GZIP : NB_COMPRESSION_NONE;
        policy->is_probing_gzip = false;
        log_compression(policy, refused);
        return true;
    }
    /* Pyroscope reads zstd as if it were uncompressed, and answers that the message is invalid. */
    if (status->is_bad_request && (refused == NB_COMPRESSION_ZSTD || policy->is_probing_gzip)) {
        policy->is_probing_gzip = !policy->is_probing_gzip;
        *compression = policy->is_probing_gzip ? NB_COMPRESSION_GZIP : NB_COMPRESSION_ZSTD;
        return policy->is_probing_gzip;
    }
    return false;
}

bool nb_delivery_policy_adapt(struct nb_delivery_policy *policy,
                              const struct nb_response_status *status)
{
    return status->outcome == NB_OUTCOME_WRONG_COMPRESSION
               ? lower_compression(policy, status)
               : status->blames_client && nb_secret_reread(policy->client.config->header_reader);
}

static void on_success(struct nb_delivery_policy *policy, const char *warning, uint64_t now_ns)
{
    if (policy->is_probing_gzip)
        log_compression(policy, NB_COMPRESSION_ZSTD);
    policy->is_probing_gzip = false;
    nb_backoff_reset(&policy->backoff, true);
    if (warning[0] && !policy->has_warned)
        nb_backoff_log_warning(&policy->backoff, warning);
    policy->has_warned |= warning[0] != '\0';
    if ((now_ns - policy->client.start_ns) / NB_NS_PER_MS < policy->client.config->timeout_ms / 4)
        policy->body_limit = NB_MIN(2 * policy->body_limit, PLAIN_LIMIT);
}

static void retry_later(struct nb_delivery_policy *policy, struct nb_backoff *backoff,
                        const struct nb_response_status *status, bool is_refusal, uint64_t now_ns)
{
    policy->counts.retries++;
    nb_backoff_log_failure(backoff, &status->error, is_refusal);
    nb_backoff_start(backoff, now_ns, status->delay_ns, (uint32_t)nb_random_below(UINT32_MAX));
}

enum nb_disposition nb_delivery_policy_conclude(struct nb_delivery_policy *policy,
                                                const struct nb_delivery *delivery,
                                                const struct nb_response_status *status,
                                                uint64_t now_ns)
{
    struct nb_export_counts *counts = &policy->counts;
    const enum nb_outcome outcome = status->outcome;
    if (++counts->requests % LIMIT_RESET_REQUESTS == 0)
        policy->plain_limit = PLAIN_LIMIT;
    counts->failed_requests += outcome != NB_OUTCOME_DELIVERED;
    if (outcome == NB_OUTCOME_UNANSWERED || outcome == NB_OUTCOME_BUSY) {
        policy->unconfirmed.reader = delivery->reader;
        policy->unconfirmed.type = delivery->batch.type;
        policy->unconfirmed.first_batch = delivery->batch.number;
        policy->unconfirmed.end_batch = delivery->end_batch;
    }
    /* Repeated timeouts shrink the body too: a body that a proxy has taken, or that got across at
     * the last moment, only seems to have arrived in time. */
    if (outcome == NB_OUTCOME_TOO_SLOW || (status->has_timed_out && policy->backoff.failures >= 2))
        policy->body_limit = NB_MAX(policy->builder.size / 2, LEAST_BODY_LIMIT);
    const struct nb_export_config *config = policy->client.config;
    if (status->blames_client && nb_delivery_policy_adapt(policy, status))
        return NB_UNSENT;
    /* As in an outage, the store keeps the batch until the token or the address is corrected. RAM
     * does too, if the token's file may yet change. */
    policy->is_denied =
        outcome == NB_OUTCOME_REFUSED && status->blames_client &&
        (delivery->is_durable ||
         (status->blames_token && config->has_header_from_file && !policy->is_ending));

    if (outcome == NB_OUTCOME_DELIVERED) {
        on_success(policy, status->error.message, now_ns);
        return count_delivery(policy, delivery, &counts->delivered);
    }
    if (outcome == NB_OUTCOME_TOO_LARGE) {
        policy->plain_limit = policy->builder.plain_size / 4 * 3;
    } else if (outcome >= NB_OUTCOME_BUSY || policy->is_denied) {
        retry_later(policy, &policy->backoff, status,
                    policy->client.connection.was_refused || policy->is_denied, now_ns);
    } else if (outcome == NB_OUTCOME_FAILED && delivery->is_durable && !delivery->is_last_try) {
        policy->unconfirmed.reader = NULL;
        nb_backoff_reset(&policy->backoff, false);
        retry_later(policy, &policy->backlog_backoff, status, true, now_ns);
        return NB_DEFERRED;
    } else if (!lower_compression(policy, status)) {
        nb_backoff_reset(&policy->backoff, false);
        nb_backoff_log_failure(delivery->is_backlog ? &policy->backlog_backoff : &policy->backoff,
                               &status->error, true);
        return count_delivery(policy, delivery,
                              outcome == NB_OUTCOME_REJECTED ? &counts->rejected : &counts->failed);
    }
    return NB_UNSENT;
}
