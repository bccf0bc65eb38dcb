#include "export/incident_sender.h"

#include "os/clock.h"
#include "os/random.h"
#include "otlp/logs.h"

#define BUDGET_PAUSE_NS (10 * NB_NS_PER_S)

uint64_t nb_incident_sender_due_ns(const struct nb_incident_sender *sender)
{
    const bool has_given_up = sender->policy->is_ending && sender->backoff.failures > 0;
    return !has_given_up && nb_incident_log_has_unsent(sender->log) ? sender->backoff.retry_ns
                                                                    : NB_NEVER;
}

static bool encode(const struct nb_incident_sender *sender, const struct nb_incident *incident,
                   uint64_t now_ns)
{
    struct nb_request_builder *builder = &sender->policy->builder;
    struct nb_writer body;
    struct nb_writer *plain = nb_request_builder_begin(builder, &body, SIZE_MAX);
    builder->holds_logs = true;
    nb_otlp_encode_log(&(struct nb_otlp_log){incident, sender->origin->labels,
                                             sender->origin->label_count,
                                             nb_clock_to_wall_ns(now_ns) / NB_NS_PER_MS},
                       plain);
    return nb_request_builder_end(builder, &body, plain);
}

static void settle(struct nb_incident_sender *sender, uint64_t *count)
{
    ++*count;
    nb_incident_log_note_sent(sender->log, sender->id, sender->count);
    sender->id = 0;
}

void nb_incident_sender_start(struct nb_incident_sender *sender, const struct nb_boot *clock,
                              uint64_t now_ns)
{
    struct nb_delivery_policy *policy = sender->policy;
    struct nb_store *store = sender->log->store;
    struct nb_incident incident;
    if (!nb_incident_log_next_unsent(sender->log, &incident))
        return;
    if (nb_boot_equals(&incident.boot, clock))
        incident.boot = *clock;
    else if (store && !incident.boot.is_dated)
        nb_incident_correct_clock(&incident, &store->spool.reader, &(struct nb_boot){0});
    sender->id = incident.id;
    sender->count = incident.state.count;
    if (!encode(sender, &incident, now_ns)) {
        settle(sender, &sender->log->counts.refused);
    } else if (policy->builder.size > nb_delivery_policy_affordable_size(policy)) {
        sender->id = 0;
        sender->backoff.retry_ns = now_ns + BUDGET_PAUSE_NS;
    } else {
        nb_otlp_client_start(&policy->client, &policy->builder, now_ns);
    }
}

void nb_incident_sender_conclude(struct nb_incident_sender *sender,
                                 const struct nb_response_status *status, uint64_t now_ns)
{
    const enum nb_outcome outcome = status->outcome;
    const bool is_final = outcome == NB_OUTCOME_REJECTED || outcome == NB_OUTCOME_TOO_LARGE ||
                          (outcome == NB_OUTCOME_REFUSED && !status->blames_client);
    if (outcome == NB_OUTCOME_DELIVERED) {
        nb_backoff_reset(&sender->backoff, true);
        settle(sender, &sender->log->counts.sent);
    } else if (nb_delivery_policy_adapt(sender->policy, status)) {
        sender->id = 0;
    } else if (is_final) {
        nb_backoff_log_failure(&sender->backoff, &status->error, true);
        settle(sender, &sender->log->counts.refused);
    } else {
        nb_backoff_log_failure(&sender->backoff, &status->error, outcome == NB_OUTCOME_REFUSED);
        nb_backoff_start(&sender->backoff, now_ns, status->delay_ns,
                         (uint32_t)nb_random_below(UINT32_MAX));
        sender->id = 0;
    }
}
