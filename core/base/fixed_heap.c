#include "base/fixed_heap.h"

#include <assert.h>
#include <string.h>

/* Blocks lie end to end. Free neighbours are joined when a search walks over them. */
struct block {
    _Alignas(16) size_t size; /* with this header */
    bool in_use;
};

static struct block *after(struct block *block)
{
    return (struct block *)((uint8_t *)block + block->size);
}

static void join_free_neighbours(const struct nb_fixed_heap *heap, struct block *block)
{
    while (nb_fixed_heap_owns(heap, after(block)) && !after(block)->in_use)
        block->size += after(block)->size;
}

static void *claim(struct nb_fixed_heap *heap, struct block *block, size_t size)
{
    size_t spare = block->size - size;
    *block = (struct block){size, true};
    if (spare > 0)
        *after(block) = (struct block){spare, false};
    heap->used_bytes += size;
    nb_gauge_note(&heap->gauge, heap->used_bytes);
    return block + 1;
}

static void *allocate(struct nb_fixed_heap *heap, size_t size)
{
    if (size < heap->gauge.capacity) {
        size = sizeof(struct block) + nb_round_up(NB_MAX(size, 1), sizeof(struct block));
        for (struct block *b = (struct block *)heap->start; nb_fixed_heap_owns(heap, b);
             b = after(b)) {
            if (b->in_use)
                continue;
            join_free_neighbours(heap, b);
            if (b->size >= size)
                return claim(heap, b, size);
        }
    }
    heap->gauge.overflows++;
    return NULL;
}

void nb_fixed_heap_init(struct nb_fixed_heap *heap, void *memory, size_t size)
{
    *heap = (struct nb_fixed_heap){.start = memory, .gauge.capacity = (uint32_t)size};
    *(struct block *)memory = (struct block){size, false};
}

void *nb_fixed_heap_resize(struct nb_fixed_heap *heap, void *memory, size_t size)
{
    if (!memory)
        return allocate(heap, size);
    size_t old_size = ((struct block *)memory - 1)->size - sizeof(struct block);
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
    struct block *block = (struct block *)memory - 1;
    assert(nb_fixed_heap_owns(heap, block) && block->in_use);
    block->in_use = false;
    heap->used_bytes -= block->size;
}

bool nb_fixed_heap_owns(const struct nb_fixed_heap *heap, const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)heap->start < heap->gauge.capacity;
}
