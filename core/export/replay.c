#include "export/replay.h"

#include "os/clock.h"

/* Live batches that a slow link has kept waiting for this long become backlog. */
#define LONGEST_LAG_NS (60 * NB_NS_PER_S)

/* The pause before another pass over batches that failed. It doubles while they keep failing. */
#define FIRST_PASS_PAUSE_NS NB_NS_PER_S
#define LONGEST_PASS_PAUSE_NS (3600 * NB_NS_PER_S)

/* At the end of a run, this many failures in a row leave the backlog for the next run. */
#define FAILURES_AT_THE_END 3

/* Each batch that is passed over takes a gap. With this many, the oldest is tried until it goes,
 * and is given up after STRIKE_LIMIT failures. */
#define CROWDED_RANGES (NB_BATCH_RANGE_LIMIT - 2)
#define STRIKE_LIMIT 10

size_t nb_replay_size(void)
{
    return nb_round_up(sizeof(struct nb_replay), NB_ARENA_ALIGN) +
           nb_loader_size(NB_PICKING_CAPACITY);
}

struct nb_replay *nb_replay_new(struct nb_arena *arena, struct nb_store *store,
                                struct nb_exporter *exporter, enum nb_keeping keeping)
{
    struct nb_replay *replay = nb_arena_take(arena, sizeof(*replay));
    replay->store = store;
    replay->exporter = exporter;
    replay->loader = nb_loader_new(arena, NB_PICKING_CAPACITY, &store->reader,
                                   exporter->request.profile, keeping);
    replay->crowded_ns = replay->old_ns = NB_NEVER;
    return replay;
}

/* ---- Whose turn it is ---- */

static bool is_cut_off(const struct nb_replay *replay)
{
    return replay->exporter->backoff.failures > 0 || replay->exporter->awaits_clock;
}

/* There is no need to wait out the deadline for what the next run can send. */
static bool has_given_up(const struct nb_replay *replay)
{
    return replay->exporter->is_ending && is_cut_off(replay);
}

static bool has_live(const struct nb_replay *replay)
{
    return replay->has_room && replay->live_mark != replay->store->counts.stored;
}

static bool is_to_go(const struct nb_replay *replay, const struct nb_queued *entry)
{
    const struct nb_ticket *ticket = &entry->ticket;
    if (ticket->is_backlog)
        return has_live(replay) || replay->exporter->queue.count > 1 || has_given_up(replay);
    /* Merged batches would be sent again one by one, under ids that the receiver has not seen. */
    return has_given_up(replay) || (ticket->era != replay->era &&
                                    !(entry->may_have_arrived && ticket->end - ticket->first > 1));
}

static struct nb_unsent *unsent_of(const struct nb_replay *replay, enum nb_type type)
{
    return &replay->store->backlog.types[type];
}

/* Its delivery would be taken for that of an earlier part of its batch, which is still unsent. */
static bool is_out_of_turn(const struct nb_replay *replay, const struct nb_queued *entry)
{
    return entry->ticket.is_stored &&
           nb_unsent_from_ms(unsent_of(replay, entry->type), entry->ticket.first) < entry->done_ms;
}

/* They are still unsent, and the backlog's turn will come to them. */
static void take_back(struct nb_replay *replay, bool all)
{
    struct nb_queue *queue = &replay->exporter->queue;
    for (uint32_t index = queue->count; index-- > queue->first_is_out;) {
        const struct nb_queued *entry = nb_queue_at(queue, index);
        if (entry->ticket.is_stored && (all || is_to_go(replay, entry)))
            nb_queue_remove(queue, index);
    }
    while (!queue->first_is_out && queue->count > 0 &&
           is_out_of_turn(replay, nb_queue_at(queue, 0)))
        nb_queue_remove(queue, 0);
}

static bool has_more_in_this_pass(const struct nb_replay *replay)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_unsent_count(unsent_of(replay, type), replay->floors[type]) > 0)
            return true;
    }
    return false;
}

void nb_replay_begin_window(struct nb_replay *replay, uint64_t now_ns)
{
    const struct nb_segment_writer *writer = &replay->store->writer;
    bool is_first = replay->old_ns == NB_NEVER;
    bool lags = replay->crowded_ns != NB_NEVER && now_ns > replay->crowded_ns + LONGEST_LAG_NS;
    if (is_first)
        replay->old_ns = now_ns;
    if (!is_first && !lags && replay->has_room && !is_cut_off(replay))
        return;
    replay->live =
        (struct nb_replay_place){writer->number, writer->fd < 0 ? NB_NONE : writer->size, 0};
    replay->live_mark = replay->store->counts.stored;
    replay->crowded_ns = NB_NEVER;
    replay->has_room = nb_backlog_has_room(&replay->store->backlog);
    replay->era++;
    take_back(replay, false);
}

uint64_t nb_replay_due_ns(const struct nb_replay *replay)
{
    const struct nb_exporter *exporter = replay->exporter;
    if (has_given_up(replay))
        return NB_NEVER;
    if (has_live(replay))
        return replay->crowded_ns != NB_NEVER && exporter->queue.used == replay->crowded_size
                   ? NB_NEVER
                   : 0;
    /* A receiver that refuses live data would refuse the backlog too. */
    bool may_go =
        !replay->leaves_backlog && exporter->queue.count == 0 &&
        !(exporter->failing && replay->has_room) && !replay->store->backlog_is_stale &&
        !nb_backlog_is_empty(&replay->store->backlog) && nb_clock_is_set() &&
        !(exporter->is_ending && exporter->backlog_backoff.failures >= FAILURES_AT_THE_END);
    if (!may_go)
        return NB_NEVER;
    const uint64_t due_ns = NB_MAX(replay->old_ns, exporter->backlog_backoff.retry_ns);
    return has_more_in_this_pass(replay) ? due_ns
           : exporter->is_ending         ? NB_NEVER
                                         : NB_MAX(due_ns, replay->next_pass_ns);
}

/* ---- What is no longer unsent ---- */

/* Says that a ticket's batches have been dealt with, up to `done_ms` unless that `is_over`. */
static void conclude(struct nb_replay *replay, enum nb_type type, const struct nb_ticket *ticket,
                     uint32_t samples, bool is_over, uint32_t done_ms)
{
    struct nb_store_counts *counts = &replay->store->counts;
    struct nb_unsent *unsent = unsent_of(replay, type);
    uint64_t *expired = ticket->is_inherited ? &counts->expired_inherited : &counts->expired;
    const bool has_expired =
        nb_unsent_from_ms(unsent, ticket->first) == NB_NONE; /* on its way out */
    const uint64_t saved = has_expired ? NB_MIN(*expired, samples) : 0;
    *expired -= saved;
    counts->unsent -= ticket->is_inherited ? 0 : NB_MIN(samples - saved, counts->unsent);
    replay->store->lacks_batches |= has_expired && ticket->end - ticket->first > 1;

    nb_unsent_remove(unsent, ticket->first, is_over ? ticket->end : ticket->first,
                     is_over ? 0 : done_ms);
    struct nb_batch_range *rest = nb_unsent_range_at(unsent, ticket->first);
    if (rest)
        rest->done_samples += samples;
}

static void count_as_failed(struct nb_replay *replay, const struct nb_ticket *ticket,
                            uint32_t samples)
{
    *(ticket->is_inherited ? &replay->counts.refused : &replay->exporter->counts.failed) += samples;
}

/* Owed batches up to `end` that the pass has not met are not in the store any more. */
static void forget_missing(struct nb_replay *replay, enum nb_type type, uint32_t end)
{
    struct nb_unsent *unsent = unsent_of(replay, type);
    end = NB_MIN(end, unsent->next);
    replay->store->lacks_batches |= nb_unsent_any(unsent, replay->floors[type], end);
    nb_unsent_remove(unsent, replay->floors[type], end, 0);
}

/* While a stored profile is in the queue, it may arrive although the store has lost it. */
static void recount_if_due(struct nb_replay *replay)
{
    struct nb_store *store = replay->store;
    if (replay->exporter->queue.count == 0 && store->counts.unsent > 0 &&
        (store->lacks_batches || nb_backlog_is_empty(&store->backlog)))
        nb_store_recount(store);
}

/* ---- From the store to the queue ---- */

static bool is_inherited(const struct nb_replay *replay, const struct nb_batch *batch)
{
    return batch->number < replay->store->own_batches[batch->type];
}

static bool move_on(const struct nb_replay *replay, struct nb_replay_place *place)
{
    uint32_t next = nb_folder_after(&replay->store->writer.folder, place->segment);
    if (next)
        *place = (struct nb_replay_place){next, NB_FIRST_RECORD, 0};
    return next != 0;
}

static bool open_segment(struct nb_replay *replay, const struct nb_replay_place *place)
{
    struct nb_reader *reader = &replay->store->reader;
    return nb_reader_open(reader, place->segment) && nb_reader_header(reader, &replay->header);
}

static struct nb_feeding feed(struct nb_replay *replay, const struct nb_batch *batch,
                              uint32_t from_ms, struct nb_ticket ticket)
{
    struct nb_exporter *exporter = replay->exporter;
    ticket.is_stored = true;
    ticket.is_inherited = is_inherited(replay, batch);
    struct nb_feeding fed = nb_feed(exporter, replay->loader, batch,
                                    (struct nb_slice){from_ms, batch->duration_ms, NULL}, ticket);
    if (fed.result == NB_FED_NOTHING &&
        nb_unsent_from_ms(unsent_of(replay, batch->type), batch->number) == from_ms) {
        ticket.first = batch->number;
        ticket.end = batch->number + 1;
        count_as_failed(replay, &ticket, fed.lost);
        conclude(replay, batch->type, &ticket, fed.lost, fed.to_ms == batch->duration_ms,
                 fed.to_ms);
    }
    take_back(replay, false);
    return fed;
}

static void step_live(struct nb_replay *replay, uint64_t now_ns)
{
    struct nb_replay_place *place = &replay->live;
    struct nb_ticket ticket = {.era = replay->era};
    struct nb_batch batch;
    take_back(replay, false);
    if (!open_segment(replay, place) ||
        !nb_batch_find(&replay->store->reader, place->offset, &batch)) {
        if (!move_on(replay, place)) {
            replay->live_mark = replay->store->counts.stored;
            replay->crowded_ns = NB_NEVER;
        }
        return;
    }
    nb_batch_id(&batch, &replay->header, ticket.id);
    ticket.clock_offset_ns = replay->header.boot.clock_ms * NB_NS_PER_MS;
    struct nb_feeding fed = feed(replay, &batch, place->done_ms, ticket);
    replay->crowded_size = fed.result == NB_FED_NO_ROOM ? replay->exporter->queue.used : NB_NONE;
    if (fed.result == NB_FED_NO_ROOM)
        replay->crowded_ns = NB_MIN(replay->crowded_ns, now_ns);
    place->offset = fed.to_ms == batch.duration_ms ? batch.end : batch.offset;
    place->done_ms = fed.to_ms == batch.duration_ms ? 0 : fed.to_ms;
}

/* By where the next segment's batches start. */
static bool is_all_paid(struct nb_replay *replay)
{
    struct nb_replay_place next = replay->old;
    if (!move_on(replay, &next) || !open_segment(replay, &next))
        return false;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_unsent_any(unsent_of(replay, type), replay->floors[type],
                          replay->header.first_batches[type]))
            return false;
    }
    return true;
}

/* The place stays at a batch until that is no longer unsent. Returns from what time on it is. */
static uint32_t find_unsent(struct nb_replay *replay, struct nb_batch *batch)
{
    struct nb_replay_place *place = &replay->old;
    if ((place->offset == NB_FIRST_RECORD && is_all_paid(replay)) || !open_segment(replay, place))
        return NB_NONE;
    for (; nb_batch_find(&replay->store->reader, place->offset, batch);
         place->offset = batch->end) {
        struct nb_unsent *unsent = unsent_of(replay, batch->type);
        uint32_t from_ms = nb_unsent_from_ms(unsent, batch->number);
        if (batch->number < replay->floors[batch->type] || batch->number >= unsent->next)
            continue;
        forget_missing(replay, batch->type, batch->number);
        if (from_ms < batch->duration_ms)
            return from_ms;
        nb_unsent_remove(unsent, batch->number, batch->number + 1, 0);
    }
    return NB_NONE;
}

static void begin_pass(struct nb_replay *replay)
{
    memset(replay->floors, 0, sizeof(replay->floors));
    replay->old = (struct nb_replay_place){0};
    replay->idle_passes += replay->next_pass_ns != 0;
    replay->next_pass_ns = 0;
}

static void step_backlog(struct nb_replay *replay)
{
    struct nb_store *store = replay->store;
    struct nb_boot *boot = &replay->header.boot;
    /* While live data flows, the receiver must also have taken some of that meanwhile. */
    const bool is_last_try =
        replay->strikes >= STRIKE_LIMIT &&
        (!replay->has_room || replay->exporter->counts.delivered > replay->delivered_mark);
    struct nb_ticket ticket = {
        .is_backlog = true, .is_last_try = is_last_try, .header = &replay->header};
    struct nb_batch batch;
    if (!has_more_in_this_pass(replay))
        begin_pass(replay);
    uint32_t from_ms = find_unsent(replay, &batch);
    if (from_ms == NB_NONE) {
        bool is_over = !move_on(replay, &replay->old);
        for (enum nb_type type = 0; is_over && type < NB_TYPE_COUNT; type++)
            forget_missing(replay, type, NB_NONE);
        return;
    }
    const struct nb_boot own = nb_boot_now(store->setup.boot);
    if (!nb_boot_is(boot, &own))
        nb_reader_date(&store->reader, boot, &replay->known_boot);
    else if (nb_boot_has_stepped(boot, &own))
        *boot = own;
    nb_batch_id(&batch, &replay->header, ticket.id);
    if (boot->is_dated) {
        feed(replay, &batch, from_ms, ticket);
    } else {
        replay->counts.undated += batch.samples;
        nb_unsent_remove(unsent_of(replay, batch.type), batch.number, batch.number + 1, 0);
    }
}

void nb_replay_step(struct nb_replay *replay, uint64_t now_ns)
{
    if (has_live(replay))
        step_live(replay, now_ns);
    else
        step_backlog(replay);
    nb_reader_close(&replay->store->reader); /* or a segment that expires would keep its space */
    recount_if_due(replay);
}

/* ---- From the receiver's answer to the store ---- */

static void pace(struct nb_replay *replay, uint64_t now_ns)
{
    const struct nb_export_config *config = replay->exporter->receiver.config;
    double cost = (double)(replay->exporter->body.size + NB_REQUEST_OVERHEAD);
    double period_ns = (double)(config->replay_period_ms * NB_NS_PER_MS);
    replay->old_ns = NB_MAX(replay->old_ns, now_ns) +
                     (uint64_t)(cost / (double)config->replay_bytes * period_ns);
}

static void note(struct nb_replay *replay, const struct nb_receipt *receipt, uint64_t now_ns)
{
    const struct nb_ticket *ticket = &receipt->ticket;
    const uint32_t lost = receipt->is_last ? ticket->lost : 0;
    if (ticket->is_backlog) {
        *(receipt->is_delivered ? &replay->counts.replayed : &replay->counts.refused) +=
            receipt->samples;
        replay->strikes = 0;
        replay->idle_passes = receipt->is_delivered ? 0 : replay->idle_passes;
    }
    /* The tries of a batch that may be given up must not fall in step with live requests. */
    if (replay->strikes == 0)
        nb_backoff_reset(&replay->exporter->backlog_backoff, false);
    count_as_failed(replay, ticket, lost);
    conclude(replay, receipt->type, ticket, receipt->samples + lost,
             receipt->is_last && ticket->reaches_end, receipt->done_ms);
    nb_store_write_backlog(replay->store, receipt->type, ticket->first, now_ns);
}

static void pass_over(struct nb_replay *replay, const struct nb_receipt *receipt, uint64_t now_ns)
{
    const struct nb_unsent *unsent = unsent_of(replay, receipt->type);
    if (unsent->count < CROWDED_RANGES) {
        replay->floors[receipt->type] = receipt->ticket.end;
        if (replay->next_pass_ns == 0)
            replay->next_pass_ns =
                now_ns + NB_MIN(FIRST_PASS_PAUSE_NS << NB_MIN(replay->idle_passes, 16),
                                LONGEST_PASS_PAUSE_NS);
    } else if (receipt->ticket.first == unsent->ranges[0].first) {
        replay->delivered_mark =
            replay->strikes++ == 0 ? replay->exporter->counts.delivered : replay->delivered_mark;
    } else {
        begin_pass(replay);
    }
}

void nb_replay_settle(struct nb_replay *replay, uint64_t now_ns)
{
    struct nb_receipt *receipt = &replay->exporter->receipt;
    if (receipt->ticket.is_stored && receipt->ticket.is_backlog)
        pace(replay, now_ns);
    if (receipt->ticket.is_stored && !receipt->is_deferred)
        note(replay, receipt, now_ns);
    else if (receipt->ticket.is_stored && receipt->ticket.is_backlog)
        pass_over(replay, receipt, now_ns);
    receipt->ticket.is_stored = false;
    /* The next live batch to arrive after one that failed would leave another gap. */
    if (replay->has_room && !nb_backlog_has_room(&replay->store->backlog)) {
        replay->has_room = false;
        replay->era++;
    }
    take_back(replay, false);
    recount_if_due(replay);
}

void nb_replay_finish(struct nb_replay *replay)
{
    take_back(replay, true);
}
