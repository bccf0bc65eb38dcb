/* Finds the FDE that covers an address. The caller owns the cache, whose size is fixed.
 *
 * Most files have a sorted table in .eh_frame_hdr. Static links and .debug_frame lack one, and a
 * full index would grow with the file, so those get a coarse index instead: the section is cut into
 * a fixed number of parts, and each part has a bit for each slice of code that its FDEs touch. */
#pragma once

#include "unwind/eh_frame.h"

#define NB_COARSE_PARTS 64
#define NB_COARSE_SLICES 256

struct nb_coarse_index {
    uint32_t serial; /* of the file; 0 while unused */
    bool is_debug;
    struct {
        uint32_t offset;
        uint8_t slices[NB_COARSE_SLICES / 8];
    } parts[NB_COARSE_PARTS];
};

/* An FDE that was found lately. The function's next sample is likely to be at another address,
 * which misses the rule cache but needs the same FDE. */
struct nb_recent_fde {
    uint32_t start, size; /* of the function; `start` is the low half of its address */
    uint32_t serial;
    uint32_t offset; /* of the FDE, in .eh_frame */
};

/* Must start zeroed. In each array, a new element replaces the oldest. */
struct nb_fde_cache {
    struct nb_recent_fde recent[320];
    uint32_t recent_count; /* of all that were ever added */
    struct nb_coarse_index coarse[4];
    uint32_t coarse_count;
};

/* False if no FDE covers `address`. Leaves the FDE's CIE in `section`. */
NB_MUST_CHECK bool nb_fde_index_find(struct nb_eh_frame *section, struct nb_fde_cache *cache,
                                     uint64_t address, struct nb_fde *fde);
