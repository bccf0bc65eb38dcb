/* Longer windows, for a data budget: the two newest profiles of a type become one. */
#pragma once

#include "export/queue.h"

/* Coarsens a profile that is about to be queued, and folds it until another fits beside it. */
void nb_merge_prepare(struct nb_profile *profile);

/* The place in the queue of the newest profile of a type, if it may still grow; or NB_NONE. */
uint32_t nb_merge_partner(const struct nb_queue *queue, enum nb_type type);

/* Whether a profile that is about to be queued, with this ticket or with none, can join that. */
bool nb_merge_is_possible(const struct nb_queue *queue, enum nb_type type,
                          const struct nb_ticket *next);

/* The newest of all with the one before it of its type. Works in `profile`. If the two do not fit
 * together they stay as they are. */
void nb_merge_newest(struct nb_queue *queue, struct nb_profile *profile);
