#include "export/feed.h"

#include "profile/reduce.h"

/* A shorter span loses nothing, so folding is the last resort. */
struct nb_feeding nb_feed(struct nb_exporter *exporter, struct nb_loader *loader,
                          const struct nb_batch *batch, struct nb_slice slice,
                          struct nb_ticket ticket)
{
    struct nb_profile *profile = loader->profile;
    enum nb_admission admission = NB_ADMISSION_TOO_LARGE;
    ticket.first = batch->number;
    ticket.end = batch->number + 1;
    ticket.from_ms = batch->type == NB_TYPE_CPU ? slice.from_ms : 0;
    for (;; slice.to_ms -= (slice.to_ms - slice.from_ms) / 2) {
        bool can_halve = batch->type == NB_TYPE_CPU && slice.to_ms - slice.from_ms > 1;
        ticket.reaches_end = slice.to_ms == batch->duration_ms;
        nb_batch_load(loader, batch, slice);
        ticket.lost = loader->lost_samples;
        if (profile->count == 0)
            return (struct nb_feeding){NB_FED_NOTHING, slice.to_ms, 0};
        if (!loader->is_cramped || !can_halve)
            admission = nb_exporter_add(exporter, &ticket, false);
        if (admission != NB_ADMISSION_TOO_LARGE || !can_halve)
            break;
    }
    for (uint32_t least = 0; admission == NB_ADMISSION_TOO_LARGE;) {
        if (!nb_profile_fold_more(profile, &least))
            return (struct nb_feeding){NB_FED_NOTHING, slice.to_ms,
                                       loader->lost_samples +
                                           nb_profile_total(profile, nb_profile_all(profile))};
        admission = nb_exporter_add(exporter, &ticket, false);
    }
    return admission == NB_ADMITTED ? (struct nb_feeding){NB_FED, slice.to_ms, loader->lost_samples}
                                    : (struct nb_feeding){NB_FED_NO_ROOM, slice.from_ms, 0};
}
