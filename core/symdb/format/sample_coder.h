/* Writes and parses the payload of a record of samples, which is made of runs of samples that share
 * a stack and a task. The caller owns all the buffers. */
#pragma once

#include "profile/profile.h"
#include "symdb/format/record.h"

/* What the next run is coded against, and a reader's place in its run. Start it zeroed. */
struct nb_samples_coder {
    uint16_t stack, task; /* symbol ids */
    uint32_t left, time_ms;
};

/* Writes one run. `alike` comes from nb_profile_alike, and `stack` and `task` are symbol ids. */
void nb_samples_put(struct nb_samples_coder *coder, const struct nb_record *record,
                    const struct nb_profile *profile, struct nb_sample_range alike, uint16_t stack,
                    uint16_t task, struct nb_writer *out);

/* Returns the most bytes that a partition's samples can take, whatever their symbol ids. */
size_t nb_samples_bound(const struct nb_profile *profile, struct nb_sample_range partition);

/* Parses the next sample, whose stack and task are symbol ids. False at the end, or on damage. */
NB_MUST_CHECK bool nb_samples_parse(struct nb_samples_coder *coder, const struct nb_record *record,
                                    struct nb_cursor *cursor, struct nb_sample *sample);
