/* A delivery policy and a replay over a spool, with the test as the receiver and as the clock. */
#pragma once

#include "export/replay.h"
#include "os/clock.h"
#include "symdb/ram_spool.h"
#include "symdb/rig.h"

#define SAMPLES_EACH 100
#define NOTHING_SENT (-1)

static struct nb_export_config config;
static struct nb_data_budget budget;
static struct nb_delivery_policy policy;
static struct nb_replay replay;
static struct nb_delivery delivery;
static uint64_t now_ns;

/* `store` is NULL for a spool in RAM. */
static inline void start_export(struct nb_spool *spool, struct nb_store *store,
                                uint64_t budget_bytes_a_minute)
{
    static struct bench scratch;
    config = (struct nb_export_config){.attributes = UINT32_MAX,
                                       .timeout_ms = 10000,
                                       .replay_bytes = 2000,
                                       .replay_period_ms = 1000};
    struct nb_arena arena = test_arena(nb_delivery_policy_size(&config) + 64 * NB_KIB);
    if (!scratch.profile.string_table)
        bench_init(&scratch);
    now_ns = 0;
    nb_data_budget_init(&budget, budget_bytes_a_minute, 60 * NB_NS_PER_S, now_ns);
    nb_delivery_policy_init(&policy, &arena, &config, &scratch.profile,
                            (struct nb_load_options){.keep = NB_KEEP_BOTH}, &budget, NULL);
    nb_replay_init(&replay, spool, store, &policy);
    replay.header.period_ns = 1000;
}

/* Makes the request that is due now, if there is one, and has `answer` give the outcome for its
 * batch. Returns the number of that batch. */
static inline int attempt(enum nb_outcome (*answer)(uint32_t batch))
{
    static const struct nb_boot clock = {{1}, .is_dated = true};
    nb_data_budget_advance(&budget, now_ns);
    bool is_found = false;
    while (!is_found && nb_delivery_policy_due_ns(&policy) <= now_ns &&
           (nb_replay_has_live(&replay) ||
            (replay.store && nb_replay_backlog_due_ns(&replay) <= now_ns)))
        is_found = (nb_replay_has_live(&replay) ? nb_replay_next_live : nb_replay_next_backlog)(
            &replay, &clock, &delivery);
    if (!is_found || nb_delivery_policy_prepare(&policy, &delivery, now_ns) != NB_REQUEST_READY)
        return NOTHING_SENT;
    const struct nb_response_status status = {answer(delivery.batch.number), .delay_ns = NB_NEVER};
    nb_data_budget_spend(&budget, policy.builder.size + NB_REQUEST_OVERHEAD, 0);
    policy.client.start_ns = now_ns;
    nb_replay_conclude(&replay, &delivery,
                       nb_delivery_policy_conclude(&policy, &delivery, &status, now_ns), now_ns);
    return (int)delivery.batch.number;
}

static inline enum nb_outcome accept_all(uint32_t batch)
{
    (void)batch;
    return NB_OUTCOME_DELIVERED;
}

static inline enum nb_outcome be_unreachable(uint32_t batch)
{
    (void)batch;
    return NB_OUTCOME_UNREACHABLE;
}
