/* Checks that a receiver will accept a symbfile, and counts its contents. The file is streamed, and
 * only zstd's decompressor is on the heap. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

struct nb_symbfile_summary {
    uint64_t ranges;
    uint64_t functions; /* the ranges that are not inlined */
    uint64_t lines;
    bool is_too_large, is_empty; /* reasons for a failure */
};

NB_MUST_CHECK bool nb_symbfile_validate(struct nb_source source, uint64_t size_limit,
                                        struct nb_symbfile_summary *summary,
                                        struct nb_error *error);
