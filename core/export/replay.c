#include "export/replay.h"

#include "os/clock.h"

/* Live batches that a slow link has kept waiting for this long become backlog. */
#define LONGEST_LAG_NS (60 * NB_NS_PER_S)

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
    return replay->exporter->trouble.failures > 0 || replay->exporter->awaits_clock;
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

/* They are still owed, and the backlog's turn will come to them. */
static void take_back(struct nb_replay *replay, bool all)
{
    struct nb_queue *queue = &replay->exporter->queue;
    for (uint32_t index = queue->count; index-- > queue->first_is_out;) {
        const struct nb_queued *entry = nb_queue_at(queue, index);
        if (entry->ticket.is_stored && (all || is_to_go(replay, entry)))
            nb_queue_remove(queue, index);
    }
}

void nb_replay_begin_window(struct nb_replay *replay, uint64_t now_ns)
{
    const struct nb_tape *tape = &replay->store->tape;
    bool is_first = replay->old_ns == NB_NEVER;
    bool lags = replay->crowded_ns != NB_NEVER && now_ns > replay->crowded_ns + LONGEST_LAG_NS;
    if (is_first)
        replay->old_ns = now_ns;
    if (!is_first && !lags && replay->has_room && !is_cut_off(replay))
        return;
    replay->live = (struct nb_replay_place){tape->number, tape->fd < 0 ? NB_NONE : tape->size, 0};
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
    bool may_go = !replay->leaves_backlog && exporter->queue.count == 0 &&
                  !(exporter->failing && replay->has_room) && !replay->store->backlog_is_stale &&
                  nb_clock_is_set();
    return may_go && !nb_backlog_is_empty(&replay->store->backlog) ? replay->old_ns : NB_NEVER;
}

/* ---- From the store to the queue ---- */

static struct nb_owed *owed_of(const struct nb_replay *replay, enum nb_type type)
{
    return &replay->store->backlog.types[type];
}

static bool is_inherited(const struct nb_replay *replay, const struct nb_batch *batch)
{
    return batch->number < replay->store->own_batches[batch->type];
}

static bool move_on(const struct nb_replay *replay, struct nb_replay_place *place)
{
    uint32_t next = nb_folder_after(&replay->store->tape.folder, place->segment);
    if (next)
        *place = (struct nb_replay_place){next, NB_FIRST_RECORD, 0};
    return next != 0;
}

static bool open_segment(struct nb_replay *replay, const struct nb_replay_place *place)
{
    struct nb_reader *reader = &replay->store->reader;
    return nb_reader_open(reader, place->segment) &&
           nb_reader_provenance(reader, &replay->provenance);
}

static struct nb_feeding feed(struct nb_replay *replay, const struct nb_batch *batch,
                              uint32_t from_ms, struct nb_ticket ticket)
{
    struct nb_exporter *exporter = replay->exporter;
    ticket.is_stored = true;
    ticket.is_inherited = is_inherited(replay, batch);
    struct nb_feeding fed = nb_feed(exporter, replay->loader, batch,
                                    (struct nb_slice){from_ms, batch->duration_ms, NULL}, ticket);
    if (ticket.is_inherited) {
        replay->counts.refused += fed.lost;
    } else {
        exporter->counts.failed += fed.lost;
        replay->counts.concluded += fed.lost;
    }
    if (fed.result == NB_FED_NOTHING && exporter->queue.count == 0) {
        bool is_over = fed.to_ms == batch->duration_ms;
        nb_owed_settle(owed_of(replay, batch->type), batch->number, batch->number + is_over,
                       is_over ? 0 : fed.to_ms);
    }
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
    nb_batch_id(&batch, &replay->provenance, ticket.id);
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
        if (nb_owed_any(owed_of(replay, type), 0, replay->provenance.first_batches[type]))
            return false;
    }
    return true;
}

/* The place stays at a batch until that is no longer owed. Returns from what time on it is. */
static uint32_t find_owed(struct nb_replay *replay, struct nb_batch *batch)
{
    struct nb_replay_place *place = &replay->old;
    if ((place->offset == NB_FIRST_RECORD && is_all_paid(replay)) || !open_segment(replay, place))
        return NB_NONE;
    for (; nb_batch_find(&replay->store->reader, place->offset, batch);
         place->offset = batch->end) {
        struct nb_owed *owed = owed_of(replay, batch->type);
        uint32_t from_ms = nb_owed_from_ms(owed, batch->number);
        bool is_owed = from_ms < batch->duration_ms && batch->number < owed->next;
        nb_owed_settle(owed, 0, NB_MIN(batch->number + !is_owed, owed->next), 0);
        if (is_owed)
            return from_ms;
    }
    return NB_NONE;
}

static void step_backlog(struct nb_replay *replay)
{
    struct nb_store *store = replay->store;
    struct nb_boot *boot = &replay->provenance.boot;
    struct nb_ticket ticket = {.is_backlog = true, .provenance = &replay->provenance};
    struct nb_batch batch;
    uint32_t from_ms = find_owed(replay, &batch);
    if (from_ms == NB_NONE) {
        /* What is still owed after the last segment is not there any more. */
        bool is_over = !move_on(replay, &replay->old);
        for (enum nb_type type = 0; is_over && type < NB_TYPE_COUNT; type++)
            nb_owed_settle(owed_of(replay, type), 0, owed_of(replay, type)->next, 0);
        return;
    }
    if (nb_boot_is(boot, &store->setup.boot))
        *boot = nb_boot_now(*boot);
    else
        nb_reader_date(&store->reader, boot, &replay->known_boot);
    nb_batch_id(&batch, &replay->provenance, ticket.id);
    if (boot->is_dated) {
        feed(replay, &batch, from_ms, ticket);
    } else {
        replay->counts.undated += batch.samples;
        nb_owed_settle(owed_of(replay, batch.type), 0, batch.number + 1, 0);
    }
}

void nb_replay_step(struct nb_replay *replay, uint64_t now_ns)
{
    if (has_live(replay))
        step_live(replay, now_ns);
    else
        step_backlog(replay);
    nb_reader_close(&replay->store->reader); /* or a segment that expires would keep its space */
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
    struct nb_store_counts *stored = &replay->store->counts;
    struct nb_owed *owed = owed_of(replay, receipt->type);
    if (ticket->is_backlog) {
        *(receipt->is_delivered ? &replay->counts.replayed : &replay->counts.refused) +=
            receipt->samples;
        pace(replay, now_ns);
    }
    replay->counts.concluded += ticket->is_inherited ? 0 : receipt->samples;
    if (nb_owed_from_ms(owed, ticket->first) == NB_NONE) { /* its segment expired meanwhile */
        uint64_t *expired = ticket->is_inherited ? &stored->expired_inherited : &stored->expired;
        *expired -= NB_MIN(*expired, receipt->samples);
    }
    bool is_over = receipt->is_last && ticket->reaches_end;
    nb_owed_settle(owed, ticket->first, is_over ? ticket->end : ticket->first,
                   is_over ? 0 : receipt->done_ms);
    nb_store_note_backlog(replay->store, receipt->type, ticket->first, now_ns);
}

void nb_replay_settle(struct nb_replay *replay, uint64_t now_ns)
{
    struct nb_receipt *receipt = &replay->exporter->receipt;
    if (receipt->ticket.is_stored)
        note(replay, receipt, now_ns);
    receipt->ticket.is_stored = false;
    take_back(replay, false);
}

void nb_replay_finish(struct nb_replay *replay)
{
    take_back(replay, true);
}
