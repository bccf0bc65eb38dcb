#include "export/merge.h"

#include "profile/reduce.h"

/* Pyroscope refuses a profile that started over an hour ago. */
#define LONGEST_MS (30 * 60 * 1000)

static bool is_half_full(const struct nb_table *table)
{
    return table->count > nb_table_room(table);
}

void nb_merge_prepare(struct nb_profile *profile)
{
    uint32_t least = 0;
    nb_profile_coarsen(profile);
    while ((is_half_full(&profile->locations) || is_half_full(&profile->nodes) ||
            profile->count > profile->capacity / 2) &&
           nb_profile_fold_more(profile, &least))
        continue;
}

static uint32_t partner_before(const struct nb_queue *queue, uint32_t end, enum nb_type type)
{
    while (end > queue->first_is_out && !nb_type_is_snapshot(type)) {
        const struct nb_queued *it = nb_queue_at(queue, --end);
        if (it->type == type)
            return !it->may_have_arrived && it->done_ms == 0 && it->duration_ms < LONGEST_MS &&
                           !it->ticket.is_backlog
                       ? end
                       : NB_NONE;
    }
    return NB_NONE;
}

uint32_t nb_merge_partner(const struct nb_queue *queue, enum nb_type type)
{
    return partner_before(queue, queue->count, type);
}

/* A ticket can stand only for a run of whole batches. */
bool nb_merge_is_possible(const struct nb_queue *queue, enum nb_type type,
                          const struct nb_ticket *next)
{
    uint32_t partner = nb_merge_partner(queue, type);
    if (partner == NB_NONE)
        return false;
    const struct nb_ticket *last = &nb_queue_at(queue, partner)->ticket;
    return !next ? !last->is_stored
                 : last->is_stored && last->reaches_end && last->end == next->first &&
                       next->from_ms == 0 && next->reaches_end;
}

static bool load_both(struct nb_queue *queue, uint32_t partner, struct nb_profile *profile)
{
    uint32_t least = 0;
    uint64_t overflows = profile->string_table->strings.gauge.overflows;
    if (!nb_queue_load(queue, partner, profile))
        return false;
    nb_profile_coarsen(profile);
    while (!nb_queue_unpack(queue, queue->count - 1, profile)) {
        if (profile->string_table->strings.gauge.overflows > overflows ||
            !nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

void nb_merge_newest(struct nb_queue *queue, struct nb_profile *profile)
{
    uint32_t partner =
        partner_before(queue, queue->count - 1, nb_queue_at(queue, queue->count - 1)->type);
    if (partner == NB_NONE)
        return;
    if (!load_both(queue, partner, profile)) {
        nb_string_table_clear(profile->string_table);
        if (!load_both(queue, partner, profile))
            return;
    }
    struct nb_ticket ticket = nb_queue_at(queue, partner)->ticket;
    ticket.end = nb_queue_at(queue, queue->count - 1)->ticket.end;
    ticket.lost += nb_queue_at(queue, queue->count - 1)->ticket.lost;
    nb_queue_remove(queue, queue->count - 1);
    nb_queue_remove(queue, partner);
    for (uint32_t least = 0; nb_queue_push(queue, profile, &ticket, true) != NB_ADMITTED;) {
        if (!nb_profile_fold_more(profile, &least)) {
            queue->evicted +=
                ticket.is_stored ? 0 : nb_profile_total(profile, nb_profile_all(profile));
            return;
        }
    }
}
