/* A run of bytes that is handed out once, at start. Nothing is given back.
 * Each module gets an arena from the memory plan and sizes its tables to fill it. */
#pragma once

#include "base/base.h"

#define NB_ARENA_ALIGN 16

struct nb_arena {
    uint8_t *next;
    size_t left;
};

/* `memory` must be zeroed, and aligned to NB_ARENA_ALIGN. */
struct nb_arena nb_arena_over(void *memory, size_t size);

/* Zeroed and aligned. Asking for more than is left is a mistake in the plan, and aborts. */
void *nb_arena_take(struct nb_arena *arena, size_t size);

/* Takes at most `size` bytes, as an arena of their own. */
struct nb_arena nb_arena_split(struct nb_arena *arena, size_t size);

/* How many items fit in `size` bytes, if each costs `cost` bytes spread over up to four arrays. */
uint32_t nb_arena_fit(size_t size, size_t cost, uint32_t limit);
