/* Longer windows, for a data budget: the two newest profiles of a queue become one. */
#pragma once

#include "export/queue.h"

/* Coarsens a profile that is about to be queued, and folds it until another fits beside it. */
void nb_merge_prepare(struct nb_profile *profile);

/* Whether the newest profile in the queue may still grow. */
bool nb_merge_is_open(const struct nb_queue *queue);

/* Works in `profile`. If the two do not fit together they stay as they are. */
void nb_merge_newest(struct nb_queue *queue, struct nb_profile *profile);
