/* Finding the FDE that covers an address.
 *
 * Most files have a sorted table in .eh_frame_hdr. Static links and .debug_frame lack it, and a
 * real index would grow with the file, so such a file gets a sketch instead: the section is cut
 * into a fixed number of parts, and each part notes which slices of the code its FDEs touch. */
#pragma once

#include "unwind/eh_frame.h"

#define NB_SKETCH_PARTS 64
#define NB_SKETCH_SLICES 256

struct nb_sketch {
    uint32_t serial; /* of the file; 0 while unused */
    bool is_debug;
    struct {
        uint32_t offset;
        uint8_t slices[NB_SKETCH_SLICES / 8];
    } parts[NB_SKETCH_PARTS];
};

/* A function that a table was searched for. Its next leaf is likely to be at another address. */
struct nb_lead {
    uint32_t start, size; /* only the low half of its address */
    uint32_t serial;
    uint32_t record; /* its offset in .eh_frame */
};

/* Starts zeroed. The oldest of either kind makes way for a new one. */
struct nb_sketches {
    struct nb_lead leads[320];
    uint32_t lead_count; /* ever */
    struct nb_sketch recent[4];
    uint32_t made;
};

/* Leaves the FDE's CIE in `section`. */
NB_MUST_CHECK bool nb_fde_index_find(struct nb_eh_frame *section, struct nb_sketches *sketches,
                                     uint64_t address, struct nb_fde *fde);
