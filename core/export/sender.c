#include "export/sender.h"

#include "os/clock.h"

/* The longest that a profile waits for its symbols. */
#define PATIENCE_NS (300 * NB_NS_PER_S)

/* A crash forgets at most this part of the budget. A smaller one would cost more writes to flash.
 */
#define FORGETTABLE_FRACTION 256

void nb_courier_init(struct nb_courier *courier, struct nb_courier_setup *setup)
{
    const struct nb_export_config *config = setup->config;
    *courier = (struct nb_courier){setup->interlude, .last_call_ns = NB_NEVER, .end_ns = NB_NEVER};
    nb_budget_init(&courier->budget, config->budget_bytes, config->budget_period_ms * NB_NS_PER_MS,
                   nb_clock_now_ns());
    nb_exporter_init(&courier->exporter, &setup->for_requests, &setup->for_queue,
                     &(struct nb_exporter_setup){config, setup->request, &courier->budget,
                                                 setup->interlude, setup->greet_ns});
    if (config->uploads)
        courier->uploader =
            nb_uploader_new(&setup->for_uploads,
                            &(struct nb_uploader_setup){config, setup->interlude, &courier->budget,
                                                        setup->debug_files, setup->guard});
}

static uint64_t uploader_due_ns(const struct nb_courier *courier)
{
    return courier->uploader ? nb_uploader_due_ns(courier->uploader) : NB_NEVER;
}

static bool replays(const struct nb_courier *courier)
{
    return NB_WITH_STORE && courier->replay;
}

uint64_t nb_courier_due_ns(const struct nb_courier *courier)
{
    uint64_t replay_ns = replays(courier) ? nb_replay_due_ns(courier->replay) : NB_NEVER;
    uint64_t due_ns = NB_MIN(nb_exporter_due_ns(&courier->exporter), uploader_due_ns(courier));
    return NB_MIN(due_ns, replay_ns);
}

void nb_courier_resume(struct nb_courier *courier)
{
    if (!replays(courier) || courier->budget.bytes == 0)
        return;
    struct nb_store *store = courier->replay->store;
    struct nb_spending earlier = nb_store_earlier_spending(store, courier->budget.now_ns);
    if (earlier.at_ms == 0)
        return;
    nb_budget_resume(&courier->budget, earlier.bytes, earlier.age_ms * NB_NS_PER_MS);
    store->spending = earlier;
}

static void remember_spending(const struct nb_courier *courier, uint64_t slack_bytes)
{
    const struct nb_budget *budget = &courier->budget;
    if (!replays(courier) || budget->bytes == 0)
        return;
    struct nb_spending spending = {nb_budget_spent(budget), budget->now_ns / NB_NS_PER_MS,
                                   (budget->period_ns - (budget->end_ns - budget->now_ns)) /
                                       NB_NS_PER_MS};
    nb_store_note_spending(courier->replay->store, spending, slack_bytes, budget->now_ns);
}

static void pay(struct nb_courier *courier)
{
    const uint64_t costs[] = {nb_link_wire_bytes(&courier->exporter.receiver.link),
                              courier->uploader ? nb_link_wire_bytes(&courier->uploader->link) : 0};
    nb_budget_advance(&courier->budget, nb_clock_now_ns());
    nb_budget_spend(&courier->budget, costs[0] - NB_MIN(courier->paid_bytes[0], costs[0]),
                    costs[1] - NB_MIN(courier->paid_bytes[1], costs[1]));
    for (size_t i = 0; i < NB_COUNT(costs); i++)
        courier->paid_bytes[i] = NB_MAX(courier->paid_bytes[i], costs[i]);
}

static bool profiles_can_wait(const struct nb_courier *courier, uint64_t now_ns)
{
    const struct nb_queue *queue = &courier->exporter.queue;
    return queue->count == 0 ||
           (!courier->is_crowded && queue->used <= queue->gauge.capacity / 2 &&
            now_ns < courier->last_call_ns &&
            now_ns < NB_MAX(nb_queue_at(queue, 0)->start_ns, courier->cut_off_ns) + PATIENCE_NS);
}

/* At the end, a stalled upload must leave time for the profiles. */
static void limit_waits(struct nb_courier *courier, bool is_uploading)
{
    bool is_early = nb_clock_now_ns() < courier->last_call_ns;
    courier->is_uploading = is_uploading;
    courier->interlude->end_ns = is_uploading && is_early ? courier->last_call_ns : courier->end_ns;
}

void nb_courier_step(struct nb_courier *courier)
{
    struct nb_exporter *exporter = &courier->exporter;
    uint64_t now_ns = nb_clock_now_ns();
    if (replays(courier) && nb_replay_due_ns(courier->replay) <= now_ns) {
        pay(courier);
        nb_replay_step(courier->replay, now_ns);
        return;
    }
    bool exports = nb_exporter_due_ns(exporter) <= now_ns;
    /* If the link is back, the symbols are to be the first across. */
    if (exports && courier->was_cut_off && courier->uploader)
        nb_trouble_hasten(&courier->uploader->trouble);
    courier->was_cut_off &= !exports;
    bool uploads = uploader_due_ns(courier) <= now_ns;
    pay(courier);
    limit_waits(courier, uploads && (!exports || profiles_can_wait(courier, now_ns)));
    if (courier->is_uploading) {
        nb_uploader_step(courier->uploader);
    } else if (exports) {
        nb_exporter_step(exporter);
        pay(courier);
        remember_spending(courier, UINT32_MAX); /* the answer is about to be written anyway */
        if (replays(courier))
            nb_replay_settle(courier->replay, nb_clock_now_ns());
        courier->was_cut_off = exporter->trouble.failures > 0 || exporter->awaits_clock;
        courier->cut_off_ns = courier->was_cut_off ? now_ns : courier->cut_off_ns;
    }
    pay(courier);
    remember_spending(courier, courier->budget.bytes / FORGETTABLE_FRACTION);
}

/* A peer's chatter is not paid for once it has cost more than a new connection would. */
void nb_courier_tend(struct nb_courier *courier)
{
    struct nb_link *link = &courier->exporter.receiver.link;
    nb_receiver_tend(&courier->exporter.receiver);
    pay(courier);
    if (nb_budget_debt(&courier->budget) > link->opening_bytes)
        nb_link_close(link);
}

void nb_courier_end_by(struct nb_courier *courier, uint64_t end_ns)
{
    uint64_t now_ns = nb_clock_now_ns();
    if (courier->end_ns == NB_NEVER)
        nb_budget_lend(&courier->budget);
    courier->end_ns = end_ns;
    courier->last_call_ns = now_ns + (NB_MAX(end_ns, now_ns) - now_ns) / 3 * 2;
    limit_waits(courier, courier->is_uploading);
    nb_exporter_begin_ending(&courier->exporter);
    if (courier->uploader)
        nb_trouble_hasten(&courier->uploader->trouble);
}

void nb_courier_finish(struct nb_courier *courier)
{
    if (replays(courier))
        nb_replay_finish(courier->replay);
    nb_exporter_finish(&courier->exporter);
    if (courier->uploader)
        nb_uploader_finish(courier->uploader);
    pay(courier);
    remember_spending(courier, 0);
}

uint64_t nb_courier_wire_bytes(const struct nb_courier *courier)
{
    return courier->paid_bytes[0] + courier->paid_bytes[1];
}
