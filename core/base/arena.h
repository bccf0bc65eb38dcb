/* A bump allocator over the caller's memory. Memory is handed out at start-up and never freed. Each
 * module gets an arena for its share of the budget, and sizes its tables to fill the arena. */
#pragma once

#include "base/base.h"

#define NB_ARENA_ALIGN 16

struct nb_arena {
    uint8_t *next;
    size_t left;
};

/* `memory` must be zeroed, and aligned to NB_ARENA_ALIGN. */
struct nb_arena nb_arena_over(void *memory, size_t size);

/* Returns zeroed, aligned memory. Asking for more than is left is a bug in the plan, and aborts. */
void *nb_arena_take(struct nb_arena *arena, size_t size);

/* Takes at most `size` bytes, and returns them as a separate arena. */
struct nb_arena nb_arena_split(struct nb_arena *arena, size_t size);

/* How many items fit in `size` bytes, if each takes `cost` bytes spread over up to four arrays. */
uint32_t nb_arena_fit(size_t size, size_t cost, uint32_t limit);
