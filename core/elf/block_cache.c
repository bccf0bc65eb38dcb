#include "elf/block_cache.h"

#include "base/hash_index.h"

void nb_block_cache_init(struct nb_block_cache *blocks, struct nb_arena *arena, size_t size)
{
    blocks->count = nb_arena_fit(size, sizeof(struct nb_block), UINT32_MAX);
    blocks->blocks = nb_arena_take(arena, blocks->count * sizeof(struct nb_block));
}

static size_t read_cached(const void *context, uint64_t offset, void *buffer, size_t size)
{
    const struct nb_cached_file *file = context;
    uint64_t key[] = {file->serial, offset / NB_BLOCK_SIZE};
    uint32_t slot = nb_hash_pick(nb_hash(key, sizeof(key)), file->blocks->count);
    struct nb_block *block = &file->blocks->blocks[slot];
    if (block->serial != file->serial || block->number != key[1]) {
        block->serial = file->serial;
        block->number = key[1];
        block->size = (uint32_t)nb_elf_read_at(file->elf, block->number * NB_BLOCK_SIZE,
                                               block->bytes, NB_BLOCK_SIZE);
    }

    size_t inside = offset % NB_BLOCK_SIZE;
    size = inside < block->size ? NB_MIN(size, block->size - inside) : 0;
    memcpy(buffer, block->bytes + inside, size);
    return size;
}

struct nb_source nb_cached_source(const struct nb_cached_file *file)
{
    return (struct nb_source){read_cached, file};
}
