/* Reads one column of a pprof file, ours or another tool's, into a call tree. The frames and the
 * counts come out as they would from folded stacks, so that either can be compared with the other.
 */
#pragma once

#include "render/folded_reader.h"

struct nb_pprof_column {
    char name[32], unit[32];
    bool has_samples;   /* the column counts samples */
    uint64_t period_ns; /* of those; 0 if the file does not say */
};

/* `bytes` are not compressed. `wanted` names a column; NULL for the file's default. `scratch` is
 * zeroed, and limits the number of strings, functions and locations. */
NB_MUST_CHECK bool nb_pprof_read(const uint8_t *bytes, size_t size, const char *wanted,
                                 struct nb_arena scratch, struct nb_call_tree *tree,
                                 struct nb_pprof_column *column, struct nb_error *error);

#define NB_LEAST_PPROF_SCRATCH (512 * NB_KIB)
