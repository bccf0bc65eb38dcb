#include "export/replay.h"

#include "os/clock.h"

/* Live batches that a slow link has kept waiting for this long become backlog. */
#define LONGEST_LAG_NS (60 * NB_NS_PER_S)

/* The pause before another pass over batches that failed. It doubles while they keep failing. */
#define FIRST_PASS_PAUSE_NS NB_NS_PER_S
#define LONGEST_PASS_PAUSE_NS (3600 * NB_NS_PER_S)

/* At the end of a run, this many failures in a row leave the backlog for the next run. */
#define FAILURES_AT_THE_END 3

/* Skipping a failed batch adds a range to the backlog. With SKIP_RANGE_LIMIT ranges, the oldest
 * batch is retried instead, and is given up after OLDEST_FAILURE_LIMIT failures. */
#define SKIP_RANGE_LIMIT (NB_BATCH_RANGE_LIMIT - 2)
#define OLDEST_FAILURE_LIMIT 10

/* A macro, so that a build without the store refers to none of it. */
#define HAS_STORE(replay) (NB_WITH_STORE && (replay)->store)

void nb_replay_init(struct nb_replay *replay, struct nb_spool *spool, struct nb_store *store,
                    struct nb_delivery_policy *policy)
{
    *replay = (struct nb_replay){spool,
                                 store,
                                 policy,
                                 .behind_ns = NB_NEVER,
                                 .allows_live = !store,
                                 .rate_due_ns = NB_NEVER};
}

static struct nb_unsent *unsent_of(const struct nb_replay *replay, enum nb_type type)
{
    return &replay->spool->backlog.types[type];
}

/* No request may be under way, since its batch can still arrive after the store has lost it. */
static void recount_if_due(struct nb_replay *replay)
{
    const struct nb_spool *spool = replay->spool;
    if (HAS_STORE(replay) && spool->counts.unsent > 0 &&
        (spool->needs_recount || nb_backlog_is_empty(&spool->backlog)))
        nb_store_recount(replay->store);
}

/* Fills in the delivery of a batch in the open segment. False if the segment's header is damaged. A
 * step of the wall clock corrects the times of all batches of that boot. */
static bool make_delivery(struct nb_replay *replay, const struct nb_batch *batch,
                          const struct nb_boot *clock, struct nb_delivery *delivery)
{
    struct nb_spool *spool = replay->spool;
    struct nb_boot *boot = &replay->header.boot;
    if (HAS_STORE(replay) && !nb_reader_header(&spool->reader, &replay->header))
        return false;
    if (HAS_STORE(replay) && !nb_boot_equals(boot, clock))
        nb_reader_correct_clock(&spool->reader, boot, &replay->cached_boot);
    else if (!replay->store || nb_boot_has_stepped(boot, clock))
        *boot = *clock;
    *delivery =
        (struct nb_delivery){&spool->reader,
                             &replay->header,
                             spool->reader.segment.number,
                             *batch,
                             {nb_spool_unsent_from_ms(spool, batch), batch->duration_ms, NULL},
                             .is_durable = replay->store != NULL,
                             .is_inherited = batch->number < spool->own_batches[batch->type]};
    return true;
}

/* ---- Live batches ---- */

bool nb_replay_has_live(const struct nb_replay *replay)
{
    return replay->allows_live && replay->seen_changes != replay->spool->changes;
}

void nb_replay_begin_window(struct nb_replay *replay, bool is_offline, uint64_t now_ns)
{
    const struct nb_delivery_policy *policy = replay->policy;
    const struct nb_segment_writer *writer = &replay->store->writer;
    const bool is_first = replay->rate_due_ns == NB_NEVER;
    replay->rate_due_ns = is_first ? now_ns : replay->rate_due_ns;
    replay->behind_ns = nb_replay_has_live(replay) && policy->hold_ns == 0
                            ? NB_MIN(replay->behind_ns, now_ns)
                            : NB_NEVER;
    const bool lags = replay->behind_ns != NB_NEVER && now_ns > replay->behind_ns + LONGEST_LAG_NS;

    /* A merged request that may have arrived must stay live. As backlog, its batches would be sent
     * again one by one, under ids that the receiver has not seen. */
    const bool must_repeat = policy->unconfirmed.reader == &replay->spool->reader &&
                             policy->unconfirmed.end_batch > policy->unconfirmed.first_batch + 1;
    if (replay->allows_live && (must_repeat || !(lags || is_offline)))
        return;
    replay->live = (struct nb_spool_position){
        writer->number, writer->fd < 0 ? NB_NONE : nb_segment_writer_size(writer)};
    replay->seen_changes = replay->spool->changes;
    replay->behind_ns = NB_NEVER;
    replay->allows_live = nb_backlog_has_room(&replay->spool->backlog);
}

static bool find_live(struct nb_replay *replay, struct nb_batch *batch)
{
    for (; nb_spool_find_batch(replay->spool, &replay->live, batch);
         replay->live.offset = batch->end) {
        if (nb_spool_unsent_from_ms(replay->spool, batch) != NB_NONE)
            return true;
    }
    replay->seen_changes = replay->spool->changes;
    replay->behind_ns = NB_NEVER;
    return false;
}

bool nb_replay_next_live(struct nb_replay *replay, const struct nb_boot *clock,
                         struct nb_delivery *delivery)
{
    for (struct nb_batch batch; find_live(replay, &batch); replay->live.offset = batch.end) {
        if (make_delivery(replay, &batch, clock, delivery)) {
            delivery->spool = replay->spool;
            return true;
        }
    }
    recount_if_due(replay);
    return false;
}

/* ---- The backlog ---- */

static bool has_more_in_this_pass(const struct nb_replay *replay)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_unsent_count(unsent_of(replay, type), replay->pass_starts[type]) > 0)
            return true;
    }
    return false;
}

uint64_t nb_replay_backlog_due_ns(const struct nb_replay *replay)
{
    const struct nb_delivery_policy *policy = replay->policy;
    /* A receiver that refuses live data would refuse the backlog too. */
    if ((policy->failing && replay->allows_live) || replay->store->backlog_is_stale ||
        nb_backlog_is_empty(&replay->spool->backlog) ||
        (policy->is_ending && policy->backlog_backoff.failures >= FAILURES_AT_THE_END))
        return NB_NEVER;
    const uint64_t due_ns = NB_MAX(replay->rate_due_ns, policy->backlog_backoff.retry_ns);
    return has_more_in_this_pass(replay) ? due_ns
           : policy->is_ending           ? NB_NEVER
                                         : NB_MAX(due_ns, replay->next_pass_ns);
}

static void begin_pass(struct nb_replay *replay)
{
    memset(replay->pass_starts, 0, sizeof(replay->pass_starts));
    replay->pass = (struct nb_spool_position){0};
    replay->idle_passes += replay->next_pass_ns != 0;
    replay->next_pass_ns = 0;
}

/* Removes the unsent batches before `end` that the pass did not find: the store has lost them. */
static void remove_missing(struct nb_replay *replay, enum nb_type type, uint32_t end)
{
    struct nb_unsent *unsent = unsent_of(replay, type);
    end = NB_MIN(end, unsent->next);
    replay->spool->needs_recount |= nb_unsent_any(unsent, replay->pass_starts[type], end);
    nb_unsent_remove(unsent, replay->pass_starts[type], end, 0);
}

/* Whether the pass can skip its segment, going by the first batches of the segment `next`. */
static bool is_all_sent(struct nb_replay *replay, uint32_t next)
{
    struct nb_reader *reader = &replay->spool->reader;
    if (!nb_reader_open(reader, next) || !nb_reader_header(reader, &replay->header))
        return false;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_unsent_any(unsent_of(replay, type), replay->pass_starts[type],
                          replay->header.first_batches[type]))
            return false;
    }
    return true;
}

/* Finds the next unsent batch in the pass's segment. The pass stays at a batch until it is sent. */
static bool find_unsent(struct nb_replay *replay, struct nb_batch *batch)
{
    struct nb_reader *reader = &replay->spool->reader;
    struct nb_spool_position *position = &replay->pass;
    if (!nb_reader_open(reader, position->segment))
        return false;
    for (; nb_batch_find(reader, position->offset, batch); position->offset = batch->end) {
        struct nb_unsent *unsent = unsent_of(replay, batch->type);
        if (batch->number < replay->pass_starts[batch->type] || batch->number >= unsent->next)
            continue;
        remove_missing(replay, batch->type, batch->number);
        if (nb_spool_unsent_from_ms(replay->spool, batch) != NB_NONE)
            return true;
        nb_unsent_remove(unsent, batch->number, batch->number + 1, 0);
    }
    return false;
}

bool nb_replay_next_backlog(struct nb_replay *replay, const struct nb_boot *clock,
                            struct nb_delivery *delivery)
{
    struct nb_batch batch;
    if (!has_more_in_this_pass(replay))
        begin_pass(replay);
    const uint32_t next = nb_reader_next_segment(&replay->spool->reader, replay->pass.segment);
    if ((replay->pass.offset == NB_FIRST_RECORD && next != 0 && is_all_sent(replay, next)) ||
        !find_unsent(replay, &batch) || !make_delivery(replay, &batch, clock, delivery)) {
        if (next != 0)
            replay->pass = (struct nb_spool_position){next, NB_FIRST_RECORD};
        for (enum nb_type type = 0; next == 0 && type < NB_TYPE_COUNT; type++)
            remove_missing(replay, type, NB_NONE);
        recount_if_due(replay);
        return false;
    }
    /* To blame the batch, the receiver must have taken some live data meanwhile, if any flows. */
    delivery->is_last_try =
        replay->oldest_failures >= OLDEST_FAILURE_LIMIT &&
        (!replay->allows_live || replay->policy->counts.delivered > replay->delivered_before);
    delivery->is_backlog = true;
    if (!replay->header.boot.is_dated) {
        replay->counts.undated += batch.samples;
        nb_unsent_remove(unsent_of(replay, batch.type), batch.number, batch.number + 1, 0);
    }
    return replay->header.boot.is_dated;
}

/* ---- The result of a delivery ---- */

static void remove_from_backlog(struct nb_replay *replay, const struct nb_delivery *delivery)
{
    struct nb_spool *spool = replay->spool;
    struct nb_unsent *unsent = unsent_of(replay, delivery->batch.type);
    const uint32_t first = delivery->batch.number;
    const uint32_t samples = delivery->samples + delivery->lost;
    const bool is_whole = delivery->slice.to_ms == delivery->batch.duration_ms;

    /* Samples that expired during the request were counted as lost, but the request had them. */
    const uint64_t saved = NB_MIN(spool->in_flight.expired, samples);
    *(delivery->is_inherited ? &spool->counts.expired_inherited : &spool->counts.expired) -= saved;
    spool->counts.unsent -=
        delivery->is_inherited ? 0 : NB_MIN(samples - saved, spool->counts.unsent);
    spool->in_flight.expired = 0;

    nb_unsent_remove(unsent, first, is_whole ? delivery->end_batch : first,
                     is_whole ? 0 : delivery->slice.to_ms);
    struct nb_batch_range *rest = nb_unsent_range_at(unsent, first);
    if (rest)
        rest->done_samples += samples;
}

/* Leaves a failed batch for the next pass; or, if ranges are short, retries the oldest batch. */
static void skip_batch(struct nb_replay *replay, const struct nb_delivery *delivery,
                       uint64_t now_ns)
{
    const struct nb_unsent *unsent = unsent_of(replay, delivery->batch.type);
    if (unsent->count < SKIP_RANGE_LIMIT) {
        replay->pass_starts[delivery->batch.type] = delivery->end_batch;
        if (replay->next_pass_ns == 0)
            replay->next_pass_ns =
                now_ns + NB_MIN(FIRST_PASS_PAUSE_NS << NB_MIN(replay->idle_passes, 16),
                                LONGEST_PASS_PAUSE_NS);
    } else if (delivery->batch.number == unsent->ranges[0].first) {
        replay->delivered_before = replay->oldest_failures++ == 0 ? replay->policy->counts.delivered
                                                                  : replay->delivered_before;
    } else {
        begin_pass(replay);
    }
}

static void charge_rate_limit(struct nb_replay *replay, uint64_t now_ns)
{
    const struct nb_export_config *config = replay->policy->client.config;
    const double cost = (double)(replay->policy->builder.size + NB_REQUEST_OVERHEAD);
    const double period_ns = (double)(config->replay_period_ms * NB_NS_PER_MS);
    replay->rate_due_ns = NB_MAX(replay->rate_due_ns, now_ns) +
                          (uint64_t)(cost / (double)config->replay_bytes * period_ns);
}

void nb_replay_conclude(struct nb_replay *replay, const struct nb_delivery *delivery,
                        enum nb_disposition disposition, uint64_t now_ns)
{
    struct nb_batch next;
    if (disposition == NB_UNSENT)
        return;
    if (delivery->is_backlog && delivery->samples > 0)
        charge_rate_limit(replay, now_ns);
    if (disposition == NB_DEFERRED && delivery->is_backlog)
        skip_batch(replay, delivery, now_ns);
    else if (disposition == NB_DEFERRED && replay->live.segment == delivery->segment)
        replay->live.offset = NB_MAX(replay->live.offset, delivery->batch.end);

    if (disposition != NB_DEFERRED) {
        if (delivery->is_backlog) {
            *(disposition == NB_DELIVERED ? &replay->counts.replayed : &replay->counts.refused) +=
                delivery->samples;
            replay->counts.refused += delivery->is_inherited ? delivery->lost : 0;
            replay->oldest_failures = 0;
            replay->idle_passes = disposition == NB_DELIVERED ? 0 : replay->idle_passes;
        }
        /* A failing oldest batch keeps its backoff, so its tries are not in step with live ones. */
        if (replay->store && replay->oldest_failures == 0)
            nb_backoff_reset(&replay->policy->backlog_backoff, false);
        remove_from_backlog(replay, delivery);
        if (HAS_STORE(replay))
            nb_store_write_backlog(replay->store, delivery->batch.type, delivery->batch.number,
                                   now_ns);
    }
    /* A live batch that is delivered after a failed one would need another range. */
    replay->allows_live &= nb_backlog_has_room(&replay->spool->backlog);
    if (nb_replay_has_live(replay))
        find_live(replay, &next);
    recount_if_due(replay);
}
