#include "symdb/spool.h"

#include "os/random.h"

#define LOGGED_DAMAGE 3 /* how many damaged places are logged in one run */

void nb_spool_init(struct nb_spool *spool, struct nb_arena *arena, struct nb_codec *codec,
                   struct nb_writer *output)
{
    spool->encoder.codec = codec;
    spool->encoder.output = output;
    nb_dedup_init(&spool->encoder.dedup, arena, nb_random_below(UINT64_MAX));
    nb_reader_init(&spool->reader, NULL, codec, LOGGED_DAMAGE);
    nb_backlog_init(&spool->backlog);
}

void nb_spool_note_batch(struct nb_spool *spool, const struct nb_profile *profile)
{
    const uint32_t samples = nb_profile_sample_count(profile, nb_profile_all(profile));
    spool->counts.written += samples;
    spool->counts.unsent += samples;
    spool->changes++;
}

static void count_batch(struct nb_spool *spool, const struct nb_batch *batch,
                        struct nb_segment_counts *found)
{
    struct nb_unsent *unsent = &spool->backlog.types[batch->type];
    const struct nb_batch_range *range = nb_unsent_range_at(unsent, batch->number);
    const bool is_own = batch->number >= spool->own_batches[batch->type];
    found->samples += nb_types_have(spool->private_types, batch->type) ? 0 : batch->samples;
    if (nb_unsent_from_ms(unsent, batch->number) == NB_NONE)
        return;
    const uint32_t samples =
        batch->samples - NB_MIN(range ? range->done_samples : 0, batch->samples);
    *(is_own ? &found->unsent : &found->unsent_inherited) += samples;
    if (batch->type == spool->in_flight.type && batch->number >= spool->in_flight.first &&
        batch->number < spool->in_flight.end)
        found->in_flight += samples;
    found->own_batches += is_own;
    found->ends[batch->type] = NB_MIN(batch->number + 1, unsent->next);
}

void nb_spool_count_segment(struct nb_spool *spool, uint32_t number,
                            struct nb_segment_counts *found)
{
    struct nb_batch batch = {.end = NB_FIRST_RECORD};
    if (!nb_reader_open(&spool->reader, number))
        return;
    while (nb_batch_find(&spool->reader, batch.end, &batch))
        count_batch(spool, &batch, found);
    nb_reader_close(&spool->reader);
}

void nb_spool_expire_segment(struct nb_spool *spool, uint32_t number)
{
    struct nb_segment_counts found = {0};
    nb_spool_count_segment(spool, number, &found);
    spool->in_flight.expired += found.in_flight;
    spool->counts.expired += found.unsent;
    spool->counts.expired_inherited += found.unsent_inherited;
    spool->counts.unsent -= NB_MIN(found.unsent, spool->counts.unsent);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        nb_unsent_remove(&spool->backlog.types[type], 0, found.ends[type], 0);
}

bool nb_spool_find_batch(struct nb_spool *spool, struct nb_spool_position *position,
                         struct nb_batch *batch)
{
    while (!nb_reader_open(&spool->reader, position->segment) ||
           !nb_batch_find(&spool->reader, position->offset, batch)) {
        const uint32_t next = nb_reader_next_segment(&spool->reader, position->segment);
        if (next == 0)
            return false;
        *position = (struct nb_spool_position){next, NB_FIRST_RECORD};
    }
    position->offset = batch->offset;
    return true;
}
