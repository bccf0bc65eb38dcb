/* Turns the inventory's sizes into profiles of the type rss.
 *
 * A value's stack is one frame, the process's program. The end of a process, or of the run, is a
 * value of 0 whose frame is [ended]. */
#pragma once

#include "report/sink.h"

/* Fills the profile from up to `range.count` of the job's entries, and returns how many those were.
 * It takes the values that have changed; or with `takes_all`, every value. */
uint32_t nb_rss_profile_build(struct nb_profile *profile, const struct nb_job *job,
                              struct nb_sample_range range, bool takes_all);
