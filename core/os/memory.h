/* Mappings for the fixed memory and for thread stacks, and the size of the program itself. */
#pragma once

#include "base/arena.h"

size_t nb_page_size(void);

/* The bytes that the loaded code and static data would cost if every page were resident. */
size_t nb_image_size(void);

struct nb_region {
    uint8_t *start;
    size_t size;
    size_t guard_size; /* inaccessible address space below `start`; costs no memory */
};

/* Maps a region and makes its pages resident at once: a device that is short of memory finds out at
 * start, and the resident set is flat from then on. Sets errno on failure. */
NB_MUST_CHECK bool nb_region_init(struct nb_region *region, size_t size, size_t guard_size);

/* Maps a region whose pages cost nothing until they are touched. */
NB_MUST_CHECK bool nb_region_reserve(struct nb_region *region, size_t size);

/* Makes all of a reserved region resident. No other thread may be using it. */
void nb_region_populate(const struct nb_region *region);

void nb_region_deinit(struct nb_region *region);
