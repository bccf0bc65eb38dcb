/* The payload of a record of samples: runs that share a stack and a task. */
#pragma once

#include "profile/profile.h"
#include "symdb/format/record.h"

/* What a run is coded against, and where a reader is in it. It starts as zero. */
struct nb_samples_coder {
    uint16_t stack, task; /* symbols */
    uint32_t left, time_ms;
};

/* `alike` is as from nb_profile_alike. */
void nb_samples_put(struct nb_samples_coder *coder, const struct nb_profile *profile,
                    struct nb_sample_range alike, uint16_t stack, uint16_t task,
                    struct nb_writer *out);

/* The most that a partition's samples can take, whatever their symbols' numbers. */
size_t nb_samples_bound(const struct nb_profile *profile, struct nb_sample_range partition);

/* The next, with symbols as its stack and task. False at the end, or if it fails the cursor. */
NB_MUST_CHECK bool nb_samples_parse(struct nb_samples_coder *coder, const struct nb_record *record,
                                    struct nb_cursor *cursor, struct nb_sample *sample);
