#include "export/sender.h"

#include "base/log.h"
#include "os/clock.h"
#include "os/random.h"
#include "profile/reduce.h"

#include <poll.h>

/* The longest that profiles wait for symbols to be uploaded. */
#define LONGEST_YIELD_NS (300 * NB_NS_PER_S)

/* A crash forgets at most 1/256 of the budget. Saving it more often would wear the flash. */
#define UNSAVED_BUDGET_FRACTION 256

/* A macro, so that a build without the store refers to none of it. */
#define HAS_STORE(sender) (NB_WITH_STORE && (sender)->store_replay)

/* ---- Setting up ---- */

static const struct nb_route *symbol_server_of(const struct nb_export_config *config)
{
    return config->upload.is_enabled ? &config->upload.server : NULL;
}

size_t nb_sender_size(const struct nb_export_config *config, bool has_store)
{
    return nb_round_up(sizeof(struct nb_sender), NB_ARENA_ALIGN) + nb_delivery_policy_size(config) +
           nb_dialer_size(&config->receiver, symbol_server_of(config)) +
           (has_store ? nb_round_up(sizeof(struct nb_replay), NB_ARENA_ALIGN) : 0);
}

size_t nb_sender_ram_spool_overhead(bool has_store)
{
    return nb_ram_spool_overhead() +
           (has_store ? 0 : nb_round_up(sizeof(struct nb_codec), NB_ARENA_ALIGN));
}

static void init_ram_spool(struct nb_sender *sender, struct nb_sender_setup *setup)
{
    const struct nb_store_setup *origin = setup->origin;
    struct nb_segment_header *header = &sender->ram_replay.header;
    struct nb_codec *codec =
        setup->store ? setup->store->spool.encoder.codec
                     : nb_codec_new_for_ram(&setup->for_ram_spool, &sender->policy.builder.gzip);
    sender->ram = nb_ram_spool_new(&setup->for_ram_spool, codec, origin->types, origin->period_ns);
    nb_replay_init(&sender->ram_replay, &sender->ram->spool, NULL, &sender->policy);
    nb_random_fill(header->id, sizeof(header->id));
    header->period_ns = origin->period_ns;
    header->heap_period_bytes = origin->heap_period_bytes;
    header->label_count = origin->label_count;
    memcpy(header->labels, origin->labels, origin->label_count * sizeof(*header->labels));
}

static void resume_budget(struct nb_sender *sender, struct nb_store *store, uint64_t now_ns)
{
    const struct nb_spending earlier = nb_store_earlier_spending(store, now_ns);
    if (earlier.at_ms == 0 || sender->budget.bytes == 0)
        return;
    nb_data_budget_resume(&sender->budget, earlier.bytes, earlier.age_ms * NB_NS_PER_MS);
    store->spending = earlier;
}

struct nb_sender *nb_sender_new(struct nb_sender_setup *setup, uint64_t now_ns)
{
    const struct nb_export_config *config = setup->config;
    struct nb_arena *arena = &setup->for_requests;
    struct nb_dialer *dialer = nb_dialer_new(arena, &config->receiver, symbol_server_of(config));
    struct nb_sender *sender = nb_arena_take(arena, sizeof(*sender));
    sender->clock = setup->origin->boot;
    sender->connect_ns = setup->connect_ns;
    sender->yield_end_ns = sender->final_send_ns = NB_NEVER;
    nb_data_budget_init(&sender->budget, config->budget_bytes,
                        config->budget_period_ms * NB_NS_PER_MS, now_ns);
    if (NB_WITH_STORE && setup->store) {
        sender->store_replay = nb_arena_take(arena, sizeof(*sender->store_replay));
        nb_replay_init(sender->store_replay, &setup->store->spool, setup->store, &sender->policy);
        resume_budget(sender, setup->store, now_ns);
    }
    nb_delivery_policy_init(&sender->policy, arena, config, setup->profile,
                            (struct nb_load_options){.keep = setup->keep}, &sender->budget, dialer);
    init_ram_spool(sender, setup);
    sender->incidents = (struct nb_incident_sender){
        setup->incidents, &sender->policy, &sender->ram_replay.header,
        .backoff = {"send incidents to", "sending incidents to",
                    config->receiver.endpoint.authority, .headers = config->headers}};
    if (config->upload.is_enabled)
        sender->uploader = nb_uploader_new(
            &setup->for_uploads,
            &(struct nb_uploader_setup){&config->upload, config->timeout_ms, dialer,
                                        &sender->budget, setup->debug_files, setup->guard});
    return sender;
}

/* ---- The data budget ---- */

static void charge_budget(struct nb_sender *sender, uint64_t now_ns)
{
    const uint64_t costs[] = {
        nb_connection_wire_bytes(&sender->policy.client.connection),
        sender->uploader ? nb_connection_wire_bytes(&sender->uploader->connection) : 0};
    nb_data_budget_advance(&sender->budget, now_ns);
    nb_data_budget_spend(&sender->budget, costs[0] - NB_MIN(sender->charged_bytes[0], costs[0]),
                         costs[1] - NB_MIN(sender->charged_bytes[1], costs[1]));
    for (size_t i = 0; i < NB_COUNT(costs); i++)
        sender->charged_bytes[i] = NB_MAX(sender->charged_bytes[i], costs[i]);
}

/* Charges the budget, and writes the spending to the store if it grew by over `slack_bytes`. */
static void charge_and_save(struct nb_sender *sender, uint64_t slack_bytes, uint64_t now_ns)
{
    const struct nb_data_budget *budget = &sender->budget;
    charge_budget(sender, now_ns);
    if (!HAS_STORE(sender) || budget->bytes == 0)
        return;
    const struct nb_spending spending = {
        nb_data_budget_spent(budget), budget->now_ns / NB_NS_PER_MS,
        (budget->period_ns - (budget->end_ns - budget->now_ns)) / NB_NS_PER_MS};
    nb_store_note_spending(sender->store_replay->store, spending, slack_bytes, now_ns);
}

/* ---- Profiles ---- */

static bool is_offline(const struct nb_sender *sender)
{
    return sender->policy.backoff.failures > 0 || sender->clock_check_ns != 0;
}

static bool is_ram_low(const struct nb_sender *sender)
{
    return sender->is_ram_full ||
           nb_ram_spool_used_bytes(sender->ram) > sender->ram->gauge.capacity / 2;
}

/* Sets `source` to the spool to send from, and returns when its next batch may go, or NB_NEVER. */
static uint64_t choose_source(struct nb_sender *sender, struct nb_replay **source)
{
    /* At the end of a run, an offline sender leaves the store's batches to the next run. */
    const bool uses_store = HAS_STORE(sender) && !(sender->policy.is_ending && is_offline(sender));
    const bool is_live = nb_replay_has_live(&sender->ram_replay) ||
                         (uses_store && nb_replay_has_live(sender->store_replay));
    *source = nb_replay_has_live(&sender->ram_replay) || !uses_store ? &sender->ram_replay
                                                                     : sender->store_replay;
    const uint64_t due_ns = is_live ? 0
                            : uses_store && !sender->leaves_backlog && nb_clock_is_set()
                                ? nb_replay_backlog_due_ns(sender->store_replay)
                                : NB_NEVER;
    return NB_MAX(due_ns,
                  NB_MAX(nb_delivery_policy_due_ns(&sender->policy), sender->clock_check_ns));
}

static uint64_t incidents_due_ns(const struct nb_sender *sender)
{
    return NB_WITH_STORE && sender->incidents.log
               ? NB_MAX(nb_incident_sender_due_ns(&sender->incidents), sender->clock_check_ns)
               : NB_NEVER;
}

/* Follows steps of the wall clock, and returns whether it is set. Profiles wait until it is. */
static bool check_clock(struct nb_sender *sender, uint64_t now_ns)
{
    const struct nb_boot clock = nb_boot_now(sender->clock);
    if (nb_boot_has_stepped(&sender->clock, &clock))
        sender->clock = clock;
    if (clock.is_dated == (sender->clock_check_ns != 0))
        nb_log("%s", clock.is_dated
                         ? "the clock is now set"
                         : "the clock is not set, so profiles are held until it is; if `date` is "
                           "right, check that the file nanobee is not dated in the future");
    sender->clock_check_ns = clock.is_dated ? 0 : now_ns + NB_NS_PER_S;
    return clock.is_dated;
}

static void finish_delivery(struct nb_sender *sender, enum nb_disposition disposition,
                            uint64_t now_ns)
{
    nb_replay_conclude(sender->source, &sender->delivery, disposition, now_ns);
    if (sender->source == &sender->ram_replay)
        nb_ram_spool_remove_before(sender->ram, nb_replay_has_live(sender->source)
                                                    ? sender->source->live.segment
                                                    : NB_NONE);
}

/* Frees RAM while the data budget holds merged batches back. It replaces them with their merged
 * profile, folded to a quarter of the spool, so that the budget costs detail and not samples. */
static void compact(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_profile *profile = sender->policy.builder.profile;
    struct nb_delivery *delivery = &sender->delivery;
    struct nb_spool_counts *counts = &sender->ram->spool.counts;
    if (sender->policy.unconfirmed.reader || delivery->lost > 0 ||
        delivery->end_batch != sender->ram->spool.backlog.types[profile->type].next)
        return;
    /* The attempt to fit the budget may have folded the profile far more than RAM needs. */
    if (!nb_request_builder_merge(&sender->policy.builder, delivery, delivery->end_batch))
        return;
    for (uint32_t least = 0; !nb_ram_spool_add_small(sender->ram, profile);) {
        if (!nb_profile_fold_more(profile, &least))
            return;
    }
    delivery->samples = nb_profile_sample_count(profile, nb_profile_all(profile));
    counts->written -= delivery->samples;
    finish_delivery(sender, NB_DELIVERED, now_ns);
    sender->policy.hold_ns = 0; /* another type's batches may now be the oldest */
}

static void start_request(struct nb_sender *sender, struct nb_replay *source, uint64_t now_ns)
{
    struct nb_delivery *delivery = &sender->delivery;
    const bool is_found =
        nb_replay_has_live(source)
            ? nb_replay_next_live(source, &sender->clock, delivery)
            : NB_WITH_STORE && nb_replay_next_backlog(source, &sender->clock, delivery);
    if (is_found) {
        const enum nb_preparation preparation =
            nb_delivery_policy_prepare(&sender->policy, delivery, now_ns);
        sender->source = source;
        source->spool->in_flight = (struct nb_in_flight){
            delivery->batch.type, delivery->batch.number, delivery->end_batch, .expired = 0};
        if (preparation == NB_REQUEST_READY)
            nb_otlp_client_start(&sender->policy.client, &sender->policy.builder, now_ns);
        else if (preparation == NB_REQUEST_IMPOSSIBLE)
            finish_delivery(sender, NB_GIVEN_UP, now_ns);
        else if (!source->store && is_ram_low(sender) &&
                 delivery->end_batch > delivery->batch.number + 1)
            compact(sender, now_ns);
    }
}

static void step_request(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_delivery_policy *policy = &sender->policy;
    struct nb_response_status status;
    if (policy->client.stage == NB_CLIENT_IDLE ||
        !nb_otlp_client_step(&policy->client, now_ns, &status))
        return;
    if (NB_WITH_STORE && sender->incidents.id != 0) {
        nb_incident_sender_conclude(&sender->incidents, &status, now_ns);
        return;
    }
    if (!sender->source) {
        if (status.outcome != NB_OUTCOME_DELIVERED)
            nb_backoff_log_failure(&policy->backoff, &status.error, true);
        return;
    }
    charge_and_save(sender, UINT32_MAX, now_ns); /* the backlog is about to be written anyway */
    finish_delivery(sender, nb_delivery_policy_conclude(policy, &sender->delivery, &status, now_ns),
                    now_ns);
    sender->was_offline = is_offline(sender);
}

/* Whether a request that is due has to wait for the uploader. */
static bool yields_to_uploads(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_uploader *uploader = sender->uploader;
    if (uploader && sender->was_offline) /* if the link is back, symbols go first */
        nb_backoff_retry_now(&uploader->backoff);
    sender->was_offline = false;
    if (!uploader || nb_uploader_due_ns(uploader) > now_ns) {
        sender->yield_end_ns = NB_NEVER;
        return false;
    }
    sender->yield_end_ns = NB_MIN(sender->yield_end_ns, now_ns + LONGEST_YIELD_NS);
    if (nb_connection_is_opening(&uploader->connection) && now_ns >= sender->final_send_ns)
        uploader->connection.deadline_ns = now_ns; /* a timeout frees the dialer for the request */
    return nb_connection_is_opening(&uploader->connection) ||
           (!is_ram_low(sender) && now_ns < NB_MIN(sender->yield_end_ns, sender->final_send_ns));
}

/* Starts a request that is due, or the trial connection that reveals a wrong address early. Returns
 * when to call again. */
static uint64_t start_what_is_due(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_delivery_policy *policy = &sender->policy;
    struct nb_replay *source;
    const uint64_t profiles_ns = choose_source(sender, &source);
    const uint64_t due_ns = NB_MIN(profiles_ns, incidents_due_ns(sender));
    if (NB_MIN(due_ns, sender->connect_ns) > now_ns)
        return NB_MIN(due_ns, sender->connect_ns);
    if (yields_to_uploads(sender, now_ns)) {
        const uint64_t end_ns = NB_MIN(sender->yield_end_ns, sender->final_send_ns);
        return end_ns > now_ns ? end_ns : NB_MAX(sender->final_send_ns, now_ns);
    }
    sender->connect_ns = NB_NEVER;
    sender->source = NULL;
    if (!check_clock(sender, now_ns))
        sender->was_offline = true;
    else if (NB_WITH_STORE && incidents_due_ns(sender) <= now_ns)
        nb_incident_sender_start(&sender->incidents, &sender->clock, now_ns);
    else if (profiles_ns <= now_ns)
        start_request(sender, source, now_ns);
    else if (policy->client.connection.opening_bytes <= nb_data_budget_for_profile(&sender->budget))
        nb_otlp_client_start(&policy->client, NULL, now_ns);
    return now_ns;
}

/* Serves the idle connection. Closes it once its traffic has put the budget further in debt than a
 * new connection would cost. */
static void keep_alive(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_connection *connection = &sender->policy.client.connection;
    const uint64_t charged_bytes = sender->charged_bytes[0];
    nb_otlp_client_keep_alive(&sender->policy.client);
    charge_budget(sender, now_ns);
    if (sender->charged_bytes[0] > charged_bytes &&
        nb_data_budget_debt(&sender->budget) > connection->opening_bytes)
        nb_connection_close(connection);
}

static void reread_secrets_if_stale(struct nb_sender *sender)
{
    const struct nb_export_config *config = sender->policy.client.config;
    if (!sender->secrets_are_stale)
        return;
    sender->secrets_are_stale = false;
    nb_secret_reread(config->upload.token_reader);
    if (nb_secret_reread(config->header_reader)) {
        nb_backoff_retry_now(&sender->policy.backoff);
        nb_backoff_retry_now(&sender->incidents.backoff);
    }
}

/* ---- The reporter's calls ---- */

void nb_sender_begin_window(struct nb_sender *sender, uint64_t now_ns)
{
    charge_budget(sender, now_ns);
    if (HAS_STORE(sender))
        nb_replay_begin_window(sender->store_replay, is_offline(sender), now_ns);
    if (sender->delivery.is_backlog)
        sender->policy.hold_ns = 0; /* a hold on the backlog need not delay a live batch */
    nb_delivery_policy_reconsider_hold(&sender->policy);
    sender->is_window_new = true;
}

uint64_t nb_sender_step(struct nb_sender *sender, uint64_t now_ns, struct nb_await awaits[2])
{
    struct nb_otlp_client *client = &sender->policy.client;
    struct nb_replay *source;
    uint64_t due_ns = now_ns;
    if (sender->is_window_new && is_ram_low(sender))
        sender->policy.hold_ns = 0; /* so that the held batches are compacted */
    sender->is_window_new = false;
    if (client->stage == NB_CLIENT_IDLE) {
        reread_secrets_if_stale(sender);
        keep_alive(sender, now_ns);
        due_ns = start_what_is_due(sender, now_ns);
    }
    step_request(sender, now_ns);
    if (HAS_STORE(sender)) /* an open segment would keep its disk space after expiry */
        nb_reader_close(&sender->store_replay->spool->reader);

    awaits[1] = (struct nb_await){-1, 0, NB_NEVER};
    if (sender->uploader) {
        const bool had_work = nb_uploader_due_ns(sender->uploader) <= now_ns;
        const bool was_opening = nb_connection_is_opening(&sender->uploader->connection);
        awaits[1] = nb_uploader_step(
            sender->uploader,
            client->stage == NB_CLIENT_IDLE || client->connection.state == NB_OPEN, now_ns);
        if ((had_work && nb_uploader_due_ns(sender->uploader) > now_ns) ||
            was_opening != nb_connection_is_opening(&sender->uploader->connection))
            due_ns = now_ns; /* a request may have been waiting for the uploader */
    }
    charge_and_save(sender, sender->budget.bytes / UNSAVED_BUDGET_FRACTION, now_ns);
    if (client->stage != NB_CLIENT_IDLE) {
        awaits[0] = client->connection.await;
        return now_ns;
    }
    awaits[0] = (struct nb_await){client->connection.fd, POLLIN, due_ns};
    return NB_MIN(NB_MIN(choose_source(sender, &source), incidents_due_ns(sender)),
                  sender->uploader ? nb_uploader_due_ns(sender->uploader) : NB_NEVER);
}

void nb_sender_end_by(struct nb_sender *sender, uint64_t now_ns, uint64_t end_ns)
{
    struct nb_delivery_policy *policy = &sender->policy;
    nb_data_budget_release_early(&sender->budget);
    sender->final_send_ns = now_ns + (NB_MAX(end_ns, now_ns) - now_ns) / 3 * 2;
    sender->connect_ns = NB_NEVER;
    policy->is_ending = true;
    policy->hold_ns = sender->clock_check_ns = sender->clock_check_ns ? now_ns : 0;
    if (!policy->backoff.is_server_delay)
        nb_backoff_reset(&policy->backoff, false);
    nb_backoff_reset(&sender->incidents.backoff, false);
    if (sender->uploader)
        nb_backoff_retry_now(&sender->uploader->backoff);
}

void nb_sender_finish(struct nb_sender *sender, uint64_t now_ns)
{
    struct nb_delivery_policy *policy = &sender->policy;
    struct nb_spool_counts *counts = &sender->ram->spool.counts;
    while (policy->client.stage != NB_CLIENT_IDLE) {
        policy->client.connection.deadline_ns = now_ns;
        step_request(sender, now_ns);
    }
    nb_connection_close(&policy->client.connection);

    /* Removing the segments counts their unsent samples as expired. Count them as failed. */
    const uint64_t expired = counts->expired;
    nb_ram_spool_remove_before(sender->ram, NB_NONE);
    const uint64_t left = counts->expired - expired;
    if (left > 0 && !policy->backoff.last.message[0] && sender->clock_check_ns == 0)
        nb_log("the last profiles were not sent in time; raise %s",
               policy->hold_ns ? "--upload-budget" : "--exit-timeout");
    counts->expired = expired;
    policy->counts.failed += left;
    policy->failing |= left > 0;
    if (sender->uploader)
        nb_uploader_finish(sender->uploader);
    charge_and_save(sender, 0, now_ns);
}
