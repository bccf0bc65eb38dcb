/* A first-fit heap inside the caller's memory, for libraries that insist on malloc.
 * It has no lock: each thread gets its own. */
#pragma once

#include "base/base.h"

struct nb_fixed_heap {
    uint8_t *start;
    size_t used_bytes;
    size_t limit;          /* no new allocation reaches beyond this many bytes */
    struct nb_gauge gauge; /* in bytes; an overflow is a refused allocation */
};

/* `memory` and `size` must be multiples of 16. Every allocation is then aligned to 16 bytes. */
void nb_fixed_heap_init(struct nb_fixed_heap *heap, void *memory, size_t size);

/* Works like realloc, also for a NULL `memory`. With no room, returns NULL and keeps `memory`. */
void *nb_fixed_heap_resize(struct nb_fixed_heap *heap, void *memory, size_t size);

void nb_fixed_heap_free(struct nb_fixed_heap *heap, void *memory);
bool nb_fixed_heap_owns(const struct nb_fixed_heap *heap, const void *memory);

/* Lowers the limit, and returns where the free memory beyond it begins, as an offset. */
size_t nb_fixed_heap_shrink(struct nb_fixed_heap *heap, size_t limit);

/* The collector's heap, in bytes: while libbpf loads the programs, and from then on. It is aligned
 * to 4 KiB. */
#define NB_START_HEAP_SIZE (152 * NB_KIB)
#define NB_KEPT_HEAP_SIZE (56 * NB_KIB)

/* Returns the bytes of that heap that are given back after the start. */
static inline size_t nb_start_heap_excess(size_t page_size)
{
    return page_size == 4 * NB_KIB ? NB_START_HEAP_SIZE - NB_KEPT_HEAP_SIZE - page_size : 0;
}

/* The heaps that the agent's malloc serves from. */
struct nb_heaps {
    struct nb_fixed_heap *collector;
    struct nb_fixed_heap *reporter; /* it has no memory until the plan gives it some */
};
