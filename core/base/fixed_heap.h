/* A first-fit heap inside the caller's memory, for libraries that insist on malloc.
 * It has no lock: each thread gets its own. */
#pragma once

#include "base/base.h"

struct nb_fixed_heap {
    uint8_t *start;
    size_t used_bytes;
    struct nb_gauge gauge; /* in bytes; an overflow is a refused allocation */
};

/* `memory` and `size` must be multiples of 16. Every allocation is then aligned to 16 bytes. */
void nb_fixed_heap_init(struct nb_fixed_heap *heap, void *memory, size_t size);

/* Works like realloc, also for a NULL `memory`. With no room, returns NULL and keeps `memory`. */
void *nb_fixed_heap_resize(struct nb_fixed_heap *heap, void *memory, size_t size);

void nb_fixed_heap_free(struct nb_fixed_heap *heap, void *memory);
bool nb_fixed_heap_owns(const struct nb_fixed_heap *heap, const void *memory);

/* The heaps that the agent's malloc serves from. */
struct nb_heaps {
    const struct nb_fixed_heap *collector;
    struct nb_fixed_heap *reporter; /* it has no memory until the plan gives it some */
};
