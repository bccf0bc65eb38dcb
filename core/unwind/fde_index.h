/* Finding the FDE that covers an address.
 *
 * Most files have a sorted table in .eh_frame_hdr. Static links and .debug_frame lack it, and a
 * real index would grow with the file, so such a file gets a sketch instead: the section is cut
 * into a fixed number of parts, and each part notes which slices of the code its FDEs touch. */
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

/* A function that a table was searched for. Its next leaf is likely to be at another address. */
struct nb_recent_fde {
    uint32_t start, size; /* only the low half of its address */
    uint32_t serial;
    uint32_t offset; /* its offset in .eh_frame */
};

/* Starts zeroed. The oldest of either kind makes way for a new one. */
struct nb_fde_cache {
    struct nb_recent_fde recent[320];
    uint32_t recent_count; /* ever */
    struct nb_coarse_index coarse[4];
    uint32_t coarse_count;
};

/* Leaves the FDE's CIE in `section`. */
NB_MUST_CHECK bool nb_fde_index_find(struct nb_eh_frame *section, struct nb_fde_cache *cache,
                                     uint64_t address, struct nb_fde *fde);
