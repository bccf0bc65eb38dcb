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

bool nb_merge_is_open(const struct nb_queue *queue)
{
    if (queue->count <= queue->first_is_out)
        return false;
    const struct nb_queued *newest = nb_queue_at(queue, queue->count - 1);
    return !newest->may_have_arrived && newest->done_ms == 0 && newest->duration_ms < LONGEST_MS;
}

static bool load_both(struct nb_queue *queue, struct nb_profile *profile)
{
    uint32_t least = 0;
    uint64_t overflows = profile->lexicon->strings.gauge.overflows;
    if (!nb_queue_load(queue, queue->count - 2, profile))
        return false;
    nb_profile_coarsen(profile);
    while (!nb_queue_unpack(queue, queue->count - 1, profile)) {
        if (profile->lexicon->strings.gauge.overflows > overflows ||
            !nb_profile_fold_more(profile, &least))
            return false;
    }
    return true;
}

void nb_merge_newest(struct nb_queue *queue, struct nb_profile *profile)
{
    if (!load_both(queue, profile)) {
        nb_lexicon_clear(profile->lexicon);
        if (!load_both(queue, profile))
            return;
    }
    nb_queue_remove(queue, queue->count - 1);
    nb_queue_remove(queue, queue->count - 1);
    for (uint32_t least = 0; nb_queue_push(queue, profile, true) != NB_ADMITTED;) {
        if (!nb_profile_fold_more(profile, &least)) {
            queue->evicted += nb_profile_total(profile, nb_profile_all(profile));
            return;
        }
    }
}
