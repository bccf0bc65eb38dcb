#include "base/arena.h"

#include <assert.h>

static size_t round_down(size_t size)
{
    return size - size % NB_ARENA_ALIGN;
}

struct nb_arena nb_arena_over(void *memory, size_t size)
{
    assert((uintptr_t)memory % NB_ARENA_ALIGN == 0);
    return (struct nb_arena){memory, round_down(size)};
}

void *nb_arena_take(struct nb_arena *arena, size_t size)
{
    assert(size <= arena->left);
    void *memory = arena->next;
    size = nb_round_up(size, NB_ARENA_ALIGN);
    arena->next += size;
    arena->left -= size;
    return memory;
}

struct nb_arena nb_arena_split(struct nb_arena *arena, size_t size)
{
    return nb_arena_over(nb_arena_take(arena, round_down(size)), size);
}

uint32_t nb_arena_fit(size_t size, size_t cost, uint32_t limit)
{
    const size_t padding = (size_t)5 * NB_ARENA_ALIGN;
    assert(size >= padding + cost);
    return (uint32_t)NB_MIN((size - padding) / cost, limit);
}
