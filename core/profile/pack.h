/* A profile as bytes that stand alone, for keeping it in memory until it can be sent. Times stay on
 * the steady clock, and nothing is fixed yet about how it will go out. */
#pragma once

#include "base/cursor.h"
#include "profile/profile.h"

/* False if `write` refuses. */
NB_MUST_CHECK bool nb_profile_pack(struct nb_profile *profile,
                                   bool (*write)(void *context, const uint8_t *bytes, size_t size),
                                   void *context);

/* Adds a packed profile to an empty one, or to a coarse one, whose span then covers both.
 * False, with the samples left as they were, if the profile or its string table has no room, or the
 * span would pass its limit. */
NB_MUST_CHECK bool nb_profile_unpack(struct nb_profile *profile, struct nb_cursor *packed);
