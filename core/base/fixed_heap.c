#include "base/fixed_heap.h"

#include <assert.h>
#include <string.h>

/* Chunks lie end to end. Adjacent free chunks are merged when a search walks over them. */
struct chunk {
    _Alignas(16) size_t size; /* in bytes, including this header */
    bool in_use;
};

static struct chunk *next_chunk(struct chunk *chunk)
{
    return (struct chunk *)((uint8_t *)chunk + chunk->size);
}

static void join_free_neighbours(const struct nb_fixed_heap *heap, struct chunk *chunk)
{
    while (nb_fixed_heap_owns(heap, next_chunk(chunk)) && !next_chunk(chunk)->in_use)
        chunk->size += next_chunk(chunk)->size;
}

static void *claim(struct nb_fixed_heap *heap, struct chunk *chunk, size_t size)
{
    size_t spare = chunk->size - size;
    *chunk = (struct chunk){size, true};
    if (spare > 0)
        *next_chunk(chunk) = (struct chunk){spare, false};
    heap->used_bytes += size;
    nb_gauge_note(&heap->gauge, heap->used_bytes);
    return chunk + 1;
}

static void *allocate(struct nb_fixed_heap *heap, size_t size)
{
    if (size < heap->gauge.capacity) {
        size = sizeof(struct chunk) + nb_round_up(NB_MAX(size, 1), sizeof(struct chunk));
        for (struct chunk *chunk = (struct chunk *)heap->start; nb_fixed_heap_owns(heap, chunk);
             chunk = next_chunk(chunk)) {
            if (chunk->in_use)
                continue;
            join_free_neighbours(heap, chunk);
            if (chunk->size >= size &&
                (size_t)((uint8_t *)chunk - heap->start) + size <= heap->limit)
                return claim(heap, chunk, size);
        }
    }
    heap->gauge.overflows++;
    return NULL;
}

void nb_fixed_heap_init(struct nb_fixed_heap *heap, void *memory, size_t size)
{
    *heap =
        (struct nb_fixed_heap){.start = memory, .limit = size, .gauge.capacity = (uint32_t)size};
    *(struct chunk *)memory = (struct chunk){size, false};
}

void *nb_fixed_heap_resize(struct nb_fixed_heap *heap, void *memory, size_t size)
{
    if (!memory)
        return allocate(heap, size);
    size_t old_size = ((struct chunk *)memory - 1)->size - sizeof(struct chunk);
    if (size <= old_size)
        return memory;
    void *moved = allocate(heap, size);
    if (moved) {
        memcpy(moved, memory, old_size);
        nb_fixed_heap_free(heap, memory);
    }
    return moved;
}

void nb_fixed_heap_free(struct nb_fixed_heap *heap, void *memory)
{
    struct chunk *chunk = (struct chunk *)memory - 1;
    assert(nb_fixed_heap_owns(heap, chunk) && chunk->in_use);
    chunk->in_use = false;
    heap->used_bytes -= chunk->size;
}

/* The header of the last free chunk may come to lie at the limit. */
size_t nb_fixed_heap_shrink(struct nb_fixed_heap *heap, size_t limit)
{
    size_t end = heap->limit = limit;
    for (struct chunk *chunk = (struct chunk *)heap->start; nb_fixed_heap_owns(heap, chunk);
         chunk = next_chunk(chunk)) {
        if (chunk->in_use)
            end = NB_MAX(end, (size_t)((uint8_t *)next_chunk(chunk) - heap->start));
        else
            join_free_neighbours(heap, chunk);
    }
    return end + sizeof(struct chunk);
}

bool nb_fixed_heap_owns(const struct nb_fixed_heap *heap, const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)heap->start < heap->gauge.capacity;
}
