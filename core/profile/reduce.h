/* Ways to make a profile smaller, in place. Only nb_profile_cut changes its total. */
#pragma once

#include "profile/profile.h"

/* Keeps the samples from `from_ms` up to `to_ms`, which become its span. Totals stay whole. */
void nb_profile_cut(struct nb_profile *profile, uint32_t from_ms, uint32_t to_ms);

/* Cuts off about the later half of its time. False if all its samples have one time. */
NB_MUST_CHECK bool nb_profile_halve(struct nb_profile *profile);

void nb_profile_coarsen(struct nb_profile *profile);

/* Raises `*least`, which starts as 0, and folds each branch with fewer samples than that into a
 * [dropped] frame under its caller. False when there is nothing left to fold. */
NB_MUST_CHECK bool nb_profile_fold_more(struct nb_profile *profile, uint32_t *least);

/* Leaves named frames only their names, so that those of one function become one. */
void nb_profile_drop_addresses(struct nb_profile *profile);
