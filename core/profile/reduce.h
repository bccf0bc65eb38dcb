/* Ways to shrink a profile in place. Only cutting and halving change its number of samples. */
#pragma once

#include "profile/profile.h"

/* Keeps only the time from `from_ms` up to `to_ms`. A coarse profile is left unchanged. */
void nb_profile_cut(struct nb_profile *profile, uint32_t from_ms, uint32_t to_ms);

/* Cuts off about the later half of the profile's time. False if all its samples have one time. */
NB_MUST_CHECK bool nb_profile_halve(struct nb_profile *profile);

void nb_profile_coarsen(struct nb_profile *profile);

/* Raises `*least`, which starts as 0, and folds each branch with fewer samples than that into a
 * [dropped] frame under its caller. False when there is nothing left to fold. */
NB_MUST_CHECK bool nb_profile_fold_more(struct nb_profile *profile, uint32_t *least);

/* Removes the addresses from locations, so that the locations of one function are merged. */
void nb_profile_drop_addresses(struct nb_profile *profile);
