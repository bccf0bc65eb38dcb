#include "export/sender.h"

#include "os/clock.h"

/* The longest that a profile waits for its symbols. */
#define PATIENCE_NS (300 * NB_NS_PER_S)

/* A crash forgets at most this part of the budget. A smaller one would cost more writes to flash.
 */
#define FORGETTABLE_FRACTION 256

void nb_sender_init(struct nb_sender *sender, struct nb_sender_setup *setup)
{
    const struct nb_export_config *config = setup->config;
    *sender = (struct nb_sender){setup->interlude, .last_call_ns = NB_NEVER, .end_ns = NB_NEVER};
    nb_data_budget_init(&sender->budget, config->budget_bytes,
                        config->budget_period_ms * NB_NS_PER_MS, nb_clock_now_ns());
    nb_exporter_init(&sender->exporter, &setup->for_requests, &setup->for_queue,
                     &(struct nb_exporter_setup){config, setup->request, &sender->budget,
                                                 setup->interlude, setup->greet_ns});
    if (config->uploads)
        sender->uploader =
            nb_uploader_new(&setup->for_uploads,
                            &(struct nb_uploader_setup){config, setup->interlude, &sender->budget,
                                                        setup->debug_files, setup->guard});
}

static uint64_t uploader_due_ns(const struct nb_sender *sender)
{
    return sender->uploader ? nb_uploader_due_ns(sender->uploader) : NB_NEVER;
}

static bool replays(const struct nb_sender *sender)
{
    return NB_WITH_STORE && sender->replay;
}

uint64_t nb_sender_due_ns(const struct nb_sender *sender)
{
    uint64_t replay_ns = replays(sender) ? nb_replay_due_ns(sender->replay) : NB_NEVER;
    uint64_t due_ns = NB_MIN(nb_exporter_due_ns(&sender->exporter), uploader_due_ns(sender));
    return NB_MIN(due_ns, replay_ns);
}

void nb_sender_resume(struct nb_sender *sender)
{
    if (!replays(sender) || sender->budget.bytes == 0)
        return;
    struct nb_store *store = sender->replay->store;
    struct nb_spending earlier = nb_store_earlier_spending(store, sender->budget.now_ns);
    if (earlier.at_ms == 0)
        return;
    nb_data_budget_resume(&sender->budget, earlier.bytes, earlier.age_ms * NB_NS_PER_MS);
    store->spending = earlier;
}

static void remember_spending(const struct nb_sender *sender, uint64_t slack_bytes)
{
    const struct nb_data_budget *budget = &sender->budget;
    if (!replays(sender) || budget->bytes == 0)
        return;
    struct nb_spending spending = {nb_data_budget_spent(budget), budget->now_ns / NB_NS_PER_MS,
                                   (budget->period_ns - (budget->end_ns - budget->now_ns)) /
                                       NB_NS_PER_MS};
    nb_store_note_spending(sender->replay->store, spending, slack_bytes, budget->now_ns);
}

static void pay(struct nb_sender *sender)
{
    const uint64_t costs[] = {
        nb_connection_wire_bytes(&sender->exporter.receiver.connection),
        sender->uploader ? nb_connection_wire_bytes(&sender->uploader->connection) : 0};
    nb_data_budget_advance(&sender->budget, nb_clock_now_ns());
    nb_data_budget_spend(&sender->budget, costs[0] - NB_MIN(sender->paid_bytes[0], costs[0]),
                         costs[1] - NB_MIN(sender->paid_bytes[1], costs[1]));
    for (size_t i = 0; i < NB_COUNT(costs); i++)
        sender->paid_bytes[i] = NB_MAX(sender->paid_bytes[i], costs[i]);
}

static bool profiles_can_wait(const struct nb_sender *sender, uint64_t now_ns)
{
    const struct nb_queue *queue = &sender->exporter.queue;
    return queue->count == 0 ||
           (!sender->is_crowded && queue->used <= queue->gauge.capacity / 2 &&
            now_ns < sender->last_call_ns &&
            now_ns < NB_MAX(nb_queue_at(queue, 0)->start_ns, sender->cut_off_ns) + PATIENCE_NS);
}

/* At the end, a stalled upload must leave time for the profiles. */
static void limit_waits(struct nb_sender *sender, bool is_uploading)
{
    bool is_early = nb_clock_now_ns() < sender->last_call_ns;
    sender->is_uploading = is_uploading;
    sender->interlude->end_ns = is_uploading && is_early ? sender->last_call_ns : sender->end_ns;
}

void nb_sender_step(struct nb_sender *sender)
{
    struct nb_exporter *exporter = &sender->exporter;
    uint64_t now_ns = nb_clock_now_ns();
    if (replays(sender) && nb_replay_due_ns(sender->replay) <= now_ns) {
        pay(sender);
        nb_replay_step(sender->replay, now_ns);
        return;
    }
    bool exports = nb_exporter_due_ns(exporter) <= now_ns;
    /* If the link is back, the symbols are to be the first across. */
    if (exports && sender->was_cut_off && sender->uploader)
        nb_backoff_cut_short(&sender->uploader->backoff);
    sender->was_cut_off &= !exports;
    bool uploads = uploader_due_ns(sender) <= now_ns;
    pay(sender);
    limit_waits(sender, uploads && (!exports || profiles_can_wait(sender, now_ns)));
    if (sender->is_uploading) {
        nb_uploader_step(sender->uploader);
    } else if (exports) {
        nb_exporter_step(exporter);
        pay(sender);
        remember_spending(sender, UINT32_MAX); /* the answer is about to be written anyway */
        if (replays(sender))
            nb_replay_settle(sender->replay, nb_clock_now_ns());
        sender->was_cut_off = exporter->backoff.failures > 0 || exporter->awaits_clock;
        sender->cut_off_ns = sender->was_cut_off ? now_ns : sender->cut_off_ns;
    }
    pay(sender);
    remember_spending(sender, sender->budget.bytes / FORGETTABLE_FRACTION);
}

/* A peer's chatter is not paid for once it has cost more than a new connection would. */
void nb_sender_tend(struct nb_sender *sender)
{
    struct nb_connection *connection = &sender->exporter.receiver.connection;
    nb_otlp_client_tend(&sender->exporter.receiver);
    pay(sender);
    if (nb_data_budget_debt(&sender->budget) > connection->opening_bytes)
        nb_connection_close(connection);
}

void nb_sender_end_by(struct nb_sender *sender, uint64_t end_ns)
{
    uint64_t now_ns = nb_clock_now_ns();
    if (sender->end_ns == NB_NEVER)
        nb_data_budget_lend(&sender->budget);
    sender->end_ns = end_ns;
    sender->last_call_ns = now_ns + (NB_MAX(end_ns, now_ns) - now_ns) / 3 * 2;
    limit_waits(sender, sender->is_uploading);
    nb_exporter_begin_ending(&sender->exporter);
    if (sender->uploader)
        nb_backoff_cut_short(&sender->uploader->backoff);
}

void nb_sender_finish(struct nb_sender *sender)
{
    if (replays(sender))
        nb_replay_finish(sender->replay);
    nb_exporter_finish(&sender->exporter);
    if (sender->uploader)
        nb_uploader_finish(sender->uploader);
    pay(sender);
    remember_spending(sender, 0);
}

uint64_t nb_sender_wire_bytes(const struct nb_sender *sender)
{
    return sender->paid_bytes[0] + sender->paid_bytes[1];
}
