#include "export/exporter.h"

#include "export/merge.h"
#include "os/clock.h"
#include "os/random.h"
#include "profile/reduce.h"

#include <zlib.h>

/* Before compression. Under gRPC's 4 MiB, and Pyroscope's burst of 2 MB. */
#define PLAIN_LIMIT NB_MIB
#define REQUESTS_A_LIMIT 1000 /* after which a receiver's lower one is tried again */
#define LEAST_LINK_LIMIT (2 * NB_KIB)

#define HOLD_NS NB_NS_PER_S

/* A profile that the budget cannot pay for grows this long, before it is folded to fit. */
#define RIPE_NS (300 * NB_NS_PER_S)
#define RIPE_SAMPLES 50000

/* A stored one can wait until this part of the budget has been saved up. */
#define BACKLOG_SAVINGS 8

/* The part of a request's cost on the wire that goes to framing and acknowledgements. */
#define FRAMING_PERCENT 10

/* The wall clock has been stepped if it moves by this much against the steady one. */
#define STEP_NS (500 * NB_NS_PER_MS)

void nb_exporter_init(struct nb_exporter *exporter, struct nb_arena *for_requests,
                      struct nb_arena *for_queue, const struct nb_exporter_setup *setup)
{
    const struct nb_export_config *config = setup->config;
    *exporter = (struct nb_exporter){
        .request = setup->request,
        .budget = setup->budget,
        .backoff = {"export to", "exporting to", config->receiver.endpoint.authority,
                    .headers = config->headers},
        .backlog_backoff = {"send stored profiles to", "", config->receiver.endpoint.authority,
                            .headers = config->headers},
        .plain_limit = PLAIN_LIMIT,
        .upload_limit = PLAIN_LIMIT,
        .greet_ns = setup->greet_ns,
    };
    nb_otlp_client_init(&exporter->receiver, for_requests, config, setup->interlude);
    nb_request_body_init(&exporter->body, for_requests, config->compression);
    nb_queue_init(&exporter->queue, for_queue, &exporter->body.gzip);
}

/* A request takes about three times what its profile does in the queue. */
static bool is_short_of_budget(const struct nb_exporter *exporter)
{
    const struct nb_queue *queue = &exporter->queue;
    uint64_t cost = 3 * (uint64_t)queue->used + (uint64_t)queue->count * NB_REQUEST_OVERHEAD;
    return (exporter->hold_ns && !exporter->awaits_clock) ||
           cost > nb_data_budget_for_profile(exporter->budget);
}

enum nb_admission nb_exporter_add(struct nb_exporter *exporter, const struct nb_ticket *ticket,
                                  bool may_evict)
{
    struct nb_profile *profile = exporter->request.profile;
    nb_profile_keep_attributes(profile, exporter->receiver.config->attributes);
    bool merges = is_short_of_budget(exporter) &&
                  nb_merge_is_possible(&exporter->queue, profile->type, ticket);
    if (merges)
        nb_merge_prepare(profile);
    enum nb_admission admission = nb_queue_push(&exporter->queue, profile, ticket, may_evict);
    if (merges && admission == NB_ADMITTED)
        nb_merge_newest(&exporter->queue, profile);
    exporter->hold_ns = 0;
    return admission;
}

uint64_t nb_exporter_due_ns(const struct nb_exporter *exporter)
{
    return exporter->queue.count == 0 ? exporter->greet_ns
                                      : NB_MAX(exporter->backoff.retry_ns, exporter->hold_ns);
}

/* ---- From the oldest profile to a request's body ---- */

static struct nb_otlp_request request_for(const struct nb_exporter *exporter,
                                          struct nb_queued *entry)
{
    struct nb_otlp_request request = exporter->request;
    const struct nb_segment_header *header = entry->ticket.header;
    uint64_t offset_ns = nb_clock_to_wall_ns(0);
    if (header) {
        entry->clock_offset_ns = header->boot.clock_ms * NB_NS_PER_MS;
        request.period_ns = header->period_ns;
        request.heap_period_bytes = header->heap_period_bytes;
        request.labels = header->labels;
        request.label_count = header->label_count;
    } else if (!(entry->may_have_arrived || entry->ticket.is_stored) ||
               offset_ns - entry->clock_offset_ns + STEP_NS > 2 * STEP_NS) {
        entry->clock_offset_ns = offset_ns;
    }
    memcpy(request.id, entry->ticket.id, sizeof(request.id));
    for (size_t i = 0; i < sizeof(entry->done_ms); i++)
        request.id[sizeof(request.id) - 1 - i] ^= (uint8_t)(entry->done_ms >> 8 * i);
    /* Times go in steps of a millisecond, which compress far better and are finer than the
     * sampling. But Pyroscope keeps only one of the profiles that share a series and a start, so
     * the part below the millisecond comes from the id: it is this profile's own, each time it is
     * sent. */
    request.start_ns =
        ((entry->start_ns + entry->clock_offset_ns) / NB_NS_PER_MS + entry->done_ms) *
            NB_NS_PER_MS +
        crc32(0, request.id, sizeof(request.id)) % NB_NS_PER_MS;
    return request;
}

static bool encode(struct nb_exporter *exporter, size_t limit)
{
    struct nb_otlp_request request = request_for(exporter, nb_queue_at(&exporter->queue, 0));
    uint64_t samples = nb_profile_total(request.profile, nb_profile_all(request.profile));
    request.counts_by_value = exporter->body.compression == NB_COMPRESSION_NONE ||
                              samples * sizeof(uint64_t) > exporter->plain_limit / 2;
    return nb_request_body_encode(&exporter->body, &request, exporter->plain_limit, limit);
}

/* A shorter span loses nothing, so folding is the last resort. */
static bool encode_what_fits(struct nb_exporter *exporter)
{
    struct nb_profile *profile = exporter->request.profile;
    for (uint32_t least = 0; !encode(exporter, exporter->upload_limit);) {
        exporter->body.gauge.overflows++;
        if (!nb_profile_halve(profile) && !nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

static size_t affordable_size(const struct nb_exporter *exporter)
{
    const struct nb_connection *connection = &exporter->receiver.connection;
    uint64_t fixed = NB_REQUEST_OVERHEAD + (connection->fd < 0 ? connection->opening_bytes : 0);
    for (const char *const *field = exporter->receiver.config->headers; *field; field++)
        fixed += strlen(*field) + 4;
    uint64_t credit = NB_MIN(nb_data_budget_for_profile(exporter->budget), 2 * PLAIN_LIMIT);
    return nb_percent((size_t)(credit - NB_MIN(fixed, credit)), 100 - FRAMING_PERCENT);
}

static uint64_t ripe_ns(const struct nb_exporter *exporter, const struct nb_queued *entry)
{
    if (exporter->is_ending || nb_merge_partner(&exporter->queue, entry->type) != 0 ||
        entry->samples >= RIPE_SAMPLES)
        return 0;
    return entry->start_ns + NB_MIN(RIPE_NS, exporter->budget->period_ns / 4);
}

/* False if it is to wait. */
static bool fit_budget(struct nb_exporter *exporter, const struct nb_queued *entry, uint64_t now_ns)
{
    struct nb_profile *profile = exporter->request.profile;
    size_t limit = affordable_size(exporter);
    if (exporter->body.size <= limit)
        return true;
    exporter->hold_ns = ripe_ns(exporter, entry);
    if (now_ns < exporter->hold_ns)
        return false;

    exporter->hold_ns = now_ns + NB_MAX(exporter->budget->period_ns / 1000, HOLD_NS / 4);
    if (entry->ticket.is_backlog &&
        nb_data_budget_for_profile(exporter->budget) < exporter->budget->bytes / BACKLOG_SAVINGS)
        return false;
    nb_profile_coarsen(profile);
    for (uint32_t least = 0; !encode(exporter, limit);) {
        if (limit == 0 || !nb_profile_fold_more(profile, &least))
            return false;
    }
    exporter->hold_ns = 0;
    return true;
}

/* ---- What comes of it ---- */

/* The part of the oldest profile that a request holds. */
struct part {
    uint32_t samples, under_dropped, duration_ms;
    uint32_t combined; /* of the samples, the totals that do not go as one of their own */
};

static struct part part_of(const struct nb_profile *profile)
{
    struct part part = {nb_profile_total(profile, nb_profile_all(profile)),
                        nb_profile_dropped(profile), profile->duration_ms, 0};
    for (struct nb_sample_range run = {0};
         profile->type != NB_TYPE_CPU && run.first + run.count < profile->count;) {
        run = nb_profile_alike(profile, run.first + run.count);
        const uint32_t combined = nb_profile_total(profile, run) - 1;
        const struct nb_node *leaf = nb_profile_node(profile, profile->samples[run.first].stack);
        part.combined += combined;
        part.under_dropped -= leaf->item == NB_LOCATION_DROPPED ? combined : 0;
    }
    return part;
}

static void conclude(struct nb_exporter *exporter, struct part part, uint64_t *count)
{
    struct nb_queued *entry = nb_queue_at(&exporter->queue, 0);
    bool is_delivered = count == &exporter->counts.delivered;
    if (is_delivered && !entry->ticket.is_inherited) {
        *count += part.samples - part.combined;
        exporter->counts.combined += part.combined;
        exporter->counts.under_dropped += part.under_dropped;
    } else if (!entry->ticket.is_inherited) {
        *count += part.samples;
    }
    exporter->failing = entry->ticket.is_backlog ? exporter->failing : !is_delivered;
    entry->samples -= part.samples;
    entry->done_ms = entry->samples == 0 ? entry->duration_ms : entry->done_ms + part.duration_ms;
    exporter->receipt =
        (struct nb_receipt){entry->ticket,       entry->type,  part.samples, entry->done_ms,
                            entry->samples == 0, is_delivered, false};
    if (entry->samples == 0)
        nb_queue_remove(&exporter->queue, 0);
}

static void give_up_oldest(struct nb_exporter *exporter)
{
    struct part all = {.samples = nb_queue_at(&exporter->queue, 0)->samples};
    conclude(exporter, all, &exporter->counts.failed);
}

/* It stays unsent in the store, and so does not hold up the profiles behind it. */
static void defer(struct nb_exporter *exporter, const struct nb_response_status *result)
{
    const struct nb_queued *entry = nb_queue_at(&exporter->queue, 0);
    exporter->receipt = (struct nb_receipt){entry->ticket, entry->type, .is_deferred = true};
    exporter->counts.retries++;
    nb_queue_remove(&exporter->queue, 0);
    nb_backoff_reset(&exporter->backoff, false);
    nb_backoff_log_failure(&exporter->backlog_backoff, &result->error, true);
    nb_backoff_start(&exporter->backlog_backoff, nb_clock_now_ns(), result->delay_ns,
                     (uint32_t)nb_random_below(UINT32_MAX));
}

static void log_compression(const struct nb_exporter *exporter, enum nb_compression refused)
{
    nb_log("%s does not take %s, so requests now go %s", exporter->backoff.address,
           nb_compression_name(refused),
           exporter->body.compression == NB_COMPRESSION_GZIP ? "with gzip" : "uncompressed");
}

static void on_delivery(struct nb_exporter *exporter, struct part part, const char *warning)
{
    if (exporter->doubts_zstd)
        log_compression(exporter, NB_COMPRESSION_ZSTD);
    exporter->doubts_zstd = false;
    conclude(exporter, part, &exporter->counts.delivered);
    nb_backoff_reset(&exporter->backoff, true);
    if (warning[0] && !exporter->has_warned)
        nb_backoff_log_warning(&exporter->backoff, warning);
    exporter->has_warned |= warning[0] != '\0';
}

/* Whether the request is to go again, with less compression. */
static bool lower_compression(struct nb_exporter *exporter, const struct nb_response_status *result)
{
    struct nb_request_body *body = &exporter->body;
    const enum nb_compression refused = body->compression;
    if (result->outcome == NB_OUTCOME_WRONG_COMPRESSION && refused != NB_COMPRESSION_NONE) {
        body->compression =
            refused == NB_COMPRESSION_ZSTD ? NB_COMPRESSION_GZIP : NB_COMPRESSION_NONE;
        exporter->doubts_zstd = false;
        log_compression(exporter, refused);
        return true;
    }
    /* Pyroscope reads zstd as if it were plain, and blames the message. */
    if (result->is_unreadable && (refused == NB_COMPRESSION_ZSTD || exporter->doubts_zstd)) {
        exporter->doubts_zstd = !exporter->doubts_zstd;
        body->compression = exporter->doubts_zstd ? NB_COMPRESSION_GZIP : NB_COMPRESSION_ZSTD;
        return exporter->doubts_zstd;
    }
    return false;
}

static void retry_later(struct nb_exporter *exporter, const struct nb_response_status *result)
{
    exporter->counts.retries++;
    nb_backoff_log_failure(&exporter->backoff, &result->error,
                           exporter->receiver.connection.was_refused || exporter->is_shut_out);
    nb_backoff_start(&exporter->backoff, nb_clock_now_ns(), result->delay_ns,
                     (uint32_t)nb_random_below(UINT32_MAX));
}

static void settle(struct nb_exporter *exporter, struct part part,
                   const struct nb_response_status *result)
{
    struct nb_export_counts *counts = &exporter->counts;
    const struct nb_ticket *ticket = &nb_queue_at(&exporter->queue, 0)->ticket;
    enum nb_outcome outcome = result->outcome;
    if (++counts->requests % REQUESTS_A_LIMIT == 0)
        exporter->plain_limit = PLAIN_LIMIT;
    counts->failed_requests += outcome != NB_OUTCOME_DELIVERED;
    nb_queue_at(&exporter->queue, 0)->may_have_arrived |=
        outcome == NB_OUTCOME_UNANSWERED || outcome == NB_OUTCOME_BUSY;
    /* Behind a proxy, or with its last bytes just across, it only seems to have arrived in time. */
    if (outcome == NB_OUTCOME_TOO_SLOW ||
        (result->has_timed_out && exporter->backoff.failures >= 2))
        exporter->upload_limit = NB_MAX(exporter->body.size / 2, LEAST_LINK_LIMIT);
    /* The store keeps it for when the token is put right, as it does through an outage. */
    exporter->is_shut_out =
        outcome == NB_OUTCOME_REFUSED && result->blames_sender && ticket->is_stored;

    if (outcome == NB_OUTCOME_DELIVERED) {
        on_delivery(exporter, part, result->error.message);
    } else if (outcome == NB_OUTCOME_TOO_LARGE) {
        exporter->plain_limit = exporter->body.plain_size / 4 * 3;
    } else if (outcome >= NB_OUTCOME_BUSY || exporter->is_shut_out) {
        retry_later(exporter, result);
    } else if (outcome == NB_OUTCOME_FAILED && ticket->is_stored && !ticket->is_last_try) {
        defer(exporter, result);
    } else if (!lower_compression(exporter, result)) {
        conclude(exporter, part,
                 outcome == NB_OUTCOME_REJECTED ? &counts->rejected : &counts->failed);
        nb_backoff_reset(&exporter->backoff, false);
        nb_backoff_log_failure(exporter->receipt.ticket.is_backlog ? &exporter->backlog_backoff
                                                                   : &exporter->backoff,
                               &result->error, true);
    }
}

/* ---- Steps ---- */

static void send_body(struct nb_exporter *exporter)
{
    const struct part part = part_of(exporter->request.profile);
    struct nb_response_status result = {0};
    uint64_t start_ns = nb_clock_now_ns();
    exporter->queue.first_is_out = true;
    nb_otlp_client_send(&exporter->receiver, &exporter->body, &result);
    exporter->queue.first_is_out = false;

    uint64_t taken_ms = (nb_clock_now_ns() - start_ns) / NB_NS_PER_MS;
    if (result.outcome == NB_OUTCOME_DELIVERED &&
        taken_ms < exporter->receiver.config->timeout_ms / 4)
        exporter->upload_limit = NB_MIN(2 * exporter->upload_limit, PLAIN_LIMIT);
    settle(exporter, part, &result);
}

static void send_oldest(struct nb_exporter *exporter, uint64_t now_ns)
{
    struct nb_profile *profile = exporter->request.profile;
    struct nb_queued *entry = nb_queue_at(&exporter->queue, 0);
    bool loaded = nb_queue_load(&exporter->queue, 0, profile);
    if (loaded)
        nb_profile_cut(profile, entry->done_ms, entry->duration_ms);
    if (!loaded || !encode_what_fits(exporter)) {
        struct nb_error error = {"no request is small enough; raise the receiver's limit on size"};
        nb_backoff_log_failure(&exporter->backoff, &error, true);
        give_up_oldest(exporter);
        exporter->plain_limit = exporter->upload_limit = PLAIN_LIMIT;
    } else if (fit_budget(exporter, entry, now_ns)) {
        send_body(exporter);
    }
}

static void greet(struct nb_exporter *exporter)
{
    struct nb_error error;
    if (exporter->receiver.connection.opening_bytes <=
            nb_data_budget_for_profile(exporter->budget) &&
        !nb_otlp_client_open(&exporter->receiver, &error))
        nb_backoff_log_failure(&exporter->backoff, &error, true);
}

void nb_exporter_step(struct nb_exporter *exporter)
{
    uint64_t now_ns = nb_clock_now_ns();
    bool awaited_clock = exporter->awaits_clock;
    exporter->greet_ns = NB_NEVER;
    exporter->awaits_clock = !nb_clock_is_set();
    if (exporter->awaits_clock != awaited_clock)
        nb_log("%s", awaited_clock
                         ? "the clock is now set"
                         : "the clock is not set, so profiles are held until it is; if `date` is "
                           "right, check that the file nanobee is not dated in the future");
    if (exporter->awaits_clock)
        exporter->hold_ns = now_ns + HOLD_NS;
    else if (exporter->queue.count == 0)
        greet(exporter);
    else
        send_oldest(exporter, now_ns);
}

void nb_exporter_begin_ending(struct nb_exporter *exporter)
{
    exporter->is_ending = true;
    exporter->greet_ns = NB_NEVER;
    exporter->hold_ns = 0;
    if (!exporter->backoff.was_told_to_wait)
        nb_backoff_reset(&exporter->backoff, false);
}

void nb_exporter_finish(struct nb_exporter *exporter)
{
    if (exporter->queue.count > 0 && !exporter->backoff.last.message[0] && !exporter->awaits_clock)
        nb_log("the last profiles were not sent in time; raise %s",
               exporter->hold_ns ? "--upload-budget" : "--exit-timeout");
    while (exporter->queue.count > 0)
        give_up_oldest(exporter);
    nb_connection_close(&exporter->receiver.connection);
}
