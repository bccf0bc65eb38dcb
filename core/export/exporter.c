#include "export/exporter.h"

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

size_t nb_exporter_size(const struct nb_export_config *config)
{
    return nb_otlp_client_size(config->protocol) + nb_request_builder_size(config->compression);
}

void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *arena,
                      const struct nb_export_config *config, struct nb_profile *profile,
                      struct nb_load_options load_options, const struct nb_data_budget *budget,
                      struct nb_dialer *dialer)
{
    const char *address = config->receiver.endpoint.authority;
    *exporter = (struct nb_exporter){
        .budget = budget,
        .backoff = {"export to", "exporting to", address, .headers = config->headers},
        .backlog_backoff = {"send stored profiles to", "", address, .headers = config->headers},
        .plain_limit = PLAIN_LIMIT,
        .body_limit = PLAIN_LIMIT,
    };
    load_options.attributes = config->attributes;
    nb_otlp_client_init(&exporter->client, arena, config, dialer);
    nb_request_builder_init(&exporter->builder, arena, config, profile, load_options);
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

/* Adds the delivery's samples to `*count`, which is a field of the exporter's `counts`. */
static enum nb_disposition count_delivery(struct nb_exporter *exporter,
                                          const struct nb_delivery *delivery, uint64_t *count)
{
    struct nb_export_counts *counts = &exporter->counts;
    const bool is_delivered = count == &counts->delivered;
    if (!delivery->is_inherited) {
        *count += delivery->samples - (is_delivered ? delivery->combined : 0);
        counts->failed += delivery->lost;
        counts->combined += is_delivered ? delivery->combined : 0;
        counts->under_dropped += is_delivered ? delivery->under_dropped : 0;
    }
    if (!delivery->is_backlog && delivery->samples > 0)
        exporter->failing = !is_delivered;
    exporter->unconfirmed.reader = NULL;
    return is_delivered ? NB_DELIVERED : NB_GIVEN_UP;
}

/* ---- From a delivery to a request ---- */

static bool encode(struct nb_exporter *exporter, const struct nb_delivery *delivery, size_t limit)
{
    return nb_request_builder_encode(&exporter->builder, delivery, exporter->plain_limit, limit);
}

/* Shrinks the profile until its request fits. Halving loses nothing, so it comes before folding. */
static bool encode_what_fits(struct nb_exporter *exporter, struct nb_delivery *delivery)
{
    struct nb_profile *profile = exporter->builder.profile;
    for (uint32_t least = 0; !encode(exporter, delivery, exporter->body_limit);) {
        exporter->builder.gauge.overflows++;
        if (nb_profile_halve(profile))
            delivery->slice.to_ms = delivery->slice.from_ms + profile->duration_ms;
        else if (!nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

/* Returns the size of the largest body that the data budget can pay for now, in bytes. */
static size_t affordable_size(const struct nb_exporter *exporter)
{
    const struct nb_connection *connection = &exporter->client.connection;
    uint64_t fixed =
        NB_REQUEST_OVERHEAD + (connection->state == NB_OPEN ? 0 : connection->opening_bytes);
    for (const char *const *field = exporter->client.config->headers; *field; field++)
        fixed += strlen(*field) + 4;
    uint64_t credit = NB_MIN(nb_data_budget_for_profile(exporter->budget), 2 * PLAIN_LIMIT);
    return nb_percent((size_t)(credit - NB_MIN(fixed, credit)), 100 - FRAMING_PERCENT);
}

void nb_exporter_reconsider_hold(struct nb_exporter *exporter)
{
    if (affordable_size(exporter) >= exporter->held_size)
        exporter->hold_ns = 0;
}

/* Folds the request until the budget can pay for it, or holds it back and returns false. With
 * `may_grow`, later batches could still be merged into the request. */
static bool fit_budget(struct nb_exporter *exporter, const struct nb_delivery *delivery,
                       bool may_grow, uint64_t now_ns)
{
    const struct nb_data_budget *budget = exporter->budget;
    struct nb_profile *profile = exporter->builder.profile;
    const size_t limit = affordable_size(exporter);
    exporter->held_size = exporter->builder.size;
    if (exporter->builder.size <= limit)
        return true;
    exporter->hold_ns = profile->start_ns + NB_MIN(LONGEST_GROWTH_NS, budget->period_ns / 4);
    if (may_grow && !exporter->is_ending && now_ns < exporter->hold_ns &&
        nb_profile_sample_count(profile, nb_profile_all(profile)) < LARGEST_GROWTH_SAMPLES)
        return false;

    exporter->hold_ns = now_ns + NB_MAX(budget->period_ns / 1000, LEAST_HOLD_NS);
    if (delivery->is_backlog &&
        nb_data_budget_for_profile(budget) < budget->bytes / BACKLOG_SAVINGS_FRACTION)
        return false;
    if (!exporter->is_ending && limit < NB_MIN(LEAST_USEFUL_BODY, budget->bytes / 32))
        return false;
    nb_profile_coarsen(profile);
    for (uint32_t least = 0; !encode(exporter, delivery, limit);) {
        if (limit == 0 || !nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

enum nb_preparation nb_exporter_prepare(struct nb_exporter *exporter, struct nb_delivery *delivery,
                                        uint64_t now_ns)
{
    struct nb_request_builder *builder = &exporter->builder;
    const struct nb_batch *batch = &delivery->batch;
    const bool is_repeat = exporter->unconfirmed.reader == delivery->reader &&
                           exporter->unconfirmed.type == batch->type &&
                           exporter->unconfirmed.first_batch == batch->number;
    const bool may_merge =
        delivery->spool && delivery->slice.from_ms == 0 && !nb_type_is_snapshot(batch->type);
    bool may_grow = may_merge && !is_repeat;
    if (may_merge && is_repeat && exporter->unconfirmed.end_batch > batch->number + 1)
        nb_request_builder_merge(builder, delivery, exporter->unconfirmed.end_batch);
    else
        nb_request_builder_load(builder, delivery);

    bool is_encoded = builder->profile->count > 0 && encode_what_fits(exporter, delivery);
    if (is_encoded && may_grow &&
        (exporter->held_size > 0 || builder->size > affordable_size(exporter)) &&
        delivery->spool->backlog.types[batch->type].next > batch->number + 1) {
        may_grow = nb_request_builder_merge(builder, delivery, NB_NONE);
        is_encoded = encode_what_fits(exporter, delivery);
    }
    if (is_encoded && !fit_budget(exporter, delivery, may_grow, now_ns))
        return NB_REQUEST_HELD;
    exporter->hold_ns = exporter->held_size = 0;
    count_samples(builder->profile, delivery);
    if (is_encoded)
        return NB_REQUEST_READY;

    if (delivery->samples > 0) {
        struct nb_error error = {"no request is small enough; raise the receiver's limit on size"};
        nb_backoff_log_failure(&exporter->backoff, &error, true);
        exporter->plain_limit = exporter->body_limit = PLAIN_LIMIT;
    }
    count_delivery(exporter, delivery, &exporter->counts.failed);
    return NB_REQUEST_IMPOSSIBLE;
}

/* ---- From an outcome to the next attempt ---- */

static void log_compression(const struct nb_exporter *exporter, enum nb_compression refused)
{
    nb_log("%s does not take %s, so requests now go %s", exporter->backoff.address,
           nb_compression_name(refused),
           exporter->builder.compression == NB_COMPRESSION_GZIP ? "with gzip" : "uncompressed");
}

/* Changes the compression if the receiver may have refused it. Returns whether to send again. */
static bool lower_compression(struct nb_exporter *exporter, const struct nb_response_status *status)
{
    enum nb_compression *compression = &exporter->builder.compression;
    const enum nb_compression refused = *compression;
    if (status->outcome == NB_OUTCOME_WRONG_COMPRESSION && refused != NB_COMPRESSION_NONE) {
        *compression = refused == NB_COMPRESSION_ZSTD ? NB_COMPRESSION_GZIP : NB_COMPRESSION_NONE;
        exporter->is_probing_gzip = false;
        log_compression(exporter, refused);
        return true;
    }
    /* Pyroscope reads zstd as if it were uncompressed, and answers that the message is invalid. */
    if (status->is_bad_request && (refused == NB_COMPRESSION_ZSTD || exporter->is_probing_gzip)) {
        exporter->is_probing_gzip = !exporter->is_probing_gzip;
        *compression = exporter->is_probing_gzip ? NB_COMPRESSION_GZIP : NB_COMPRESSION_ZSTD;
        return exporter->is_probing_gzip;
    }
    return false;
}

static void on_success(struct nb_exporter *exporter, const char *warning, uint64_t now_ns)
{
    if (exporter->is_probing_gzip)
        log_compression(exporter, NB_COMPRESSION_ZSTD);
    exporter->is_probing_gzip = false;
    nb_backoff_reset(&exporter->backoff, true);
    if (warning[0] && !exporter->has_warned)
        nb_backoff_log_warning(&exporter->backoff, warning);
    exporter->has_warned |= warning[0] != '\0';
    if ((now_ns - exporter->client.start_ns) / NB_NS_PER_MS <
        exporter->client.config->timeout_ms / 4)
        exporter->body_limit = NB_MIN(2 * exporter->body_limit, PLAIN_LIMIT);
}

static void retry_later(struct nb_exporter *exporter, struct nb_backoff *backoff,
                        const struct nb_response_status *status, bool is_refusal, uint64_t now_ns)
{
    exporter->counts.retries++;
    nb_backoff_log_failure(backoff, &status->error, is_refusal);
    nb_backoff_start(backoff, now_ns, status->delay_ns, (uint32_t)nb_random_below(UINT32_MAX));
}

enum nb_disposition nb_exporter_conclude(struct nb_exporter *exporter,
                                         const struct nb_delivery *delivery,
                                         const struct nb_response_status *status, uint64_t now_ns)
{
    struct nb_export_counts *counts = &exporter->counts;
    const enum nb_outcome outcome = status->outcome;
    if (++counts->requests % LIMIT_RESET_REQUESTS == 0)
        exporter->plain_limit = PLAIN_LIMIT;
    counts->failed_requests += outcome != NB_OUTCOME_DELIVERED;
    if (outcome == NB_OUTCOME_UNANSWERED || outcome == NB_OUTCOME_BUSY) {
        exporter->unconfirmed.reader = delivery->reader;
        exporter->unconfirmed.type = delivery->batch.type;
        exporter->unconfirmed.first_batch = delivery->batch.number;
        exporter->unconfirmed.end_batch = delivery->end_batch;
    }
    /* Repeated timeouts shrink the body too: a body that a proxy has taken, or that got across at
     * the last moment, only seems to have arrived in time. */
    if (outcome == NB_OUTCOME_TOO_SLOW ||
        (status->has_timed_out && exporter->backoff.failures >= 2))
        exporter->body_limit = NB_MAX(exporter->builder.size / 2, LEAST_BODY_LIMIT);
    /* As in an outage, the store keeps the batch until the token or the address is corrected. */
    exporter->is_denied =
        outcome == NB_OUTCOME_REFUSED && status->blames_client && delivery->is_durable;

    if (outcome == NB_OUTCOME_DELIVERED) {
        on_success(exporter, status->error.message, now_ns);
        return count_delivery(exporter, delivery, &counts->delivered);
    }
    if (outcome == NB_OUTCOME_TOO_LARGE) {
        exporter->plain_limit = exporter->builder.plain_size / 4 * 3;
    } else if (outcome >= NB_OUTCOME_BUSY || exporter->is_denied) {
        retry_later(exporter, &exporter->backoff, status,
                    exporter->client.connection.was_refused || exporter->is_denied, now_ns);
    } else if (outcome == NB_OUTCOME_FAILED && delivery->is_durable && !delivery->is_last_try) {
        exporter->unconfirmed.reader = NULL;
        nb_backoff_reset(&exporter->backoff, false);
        retry_later(exporter, &exporter->backlog_backoff, status, true, now_ns);
        return NB_DEFERRED;
    } else if (!lower_compression(exporter, status)) {
        nb_backoff_reset(&exporter->backoff, false);
        nb_backoff_log_failure(delivery->is_backlog ? &exporter->backlog_backoff
                                                    : &exporter->backoff,
                               &status->error, true);
        return count_delivery(exporter, delivery,
                              outcome == NB_OUTCOME_REJECTED ? &counts->rejected : &counts->failed);
    }
    return NB_UNSENT;
}
