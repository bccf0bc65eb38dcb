/* The hash index under nb_table and nb_string_set: open addressing over dense ids, in an arena. A
 * slot takes two bytes where the ids allow it, since many entries are only four bytes long. */
#pragma once

#include "base/arena.h"

#include <string.h>

/* The most entries that 16-bit ids can number, with one value reserved for "none". */
#define NB_NARROW_LIMIT (UINT16_MAX - 1)

struct nb_hash_index {
    void *slots; /* each holds id + 1, or 0 if it is empty */
    uint32_t slot_count;
    bool wide;
};

static inline uint32_t nb_hash(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint32_t hash = (uint32_t)size;
    uint32_t word;
    for (; size >= sizeof(word); at += sizeof(word), size -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = (hash ^ word) * 0x9e3779b1U;
        hash ^= hash >> 15;
    }
    for (; size > 0; size--)
        hash = (hash ^ *at++) * 0x01000193U;
    return hash * 0x85ebca6bU;
}

/* Maps a hash to a number below `count`, without a division. */
static inline uint32_t nb_hash_pick(uint32_t hash, uint32_t count)
{
    return (uint32_t)((uint64_t)hash * count >> 32);
}

/* How many entries of `entry_cost` bytes fit in `size` bytes along with their index. */
static inline uint32_t nb_hash_index_fit(size_t size, size_t entry_cost, uint32_t limit)
{
    return NB_MAX(nb_arena_fit(size, entry_cost + 3, NB_MIN(limit, NB_NARROW_LIMIT)),
                  nb_arena_fit(size, entry_cost + 6, limit));
}

static inline void nb_hash_index_init(struct nb_hash_index *index, struct nb_arena *arena,
                                      uint32_t capacity)
{
    index->wide = capacity > NB_NARROW_LIMIT;
    index->slot_count = capacity + capacity / 2 + 1;
    index->slots = nb_arena_take(arena, (size_t)index->slot_count * (index->wide ? 4 : 2));
}

static inline void nb_hash_index_clear(struct nb_hash_index *index)
{
    memset(index->slots, 0, (size_t)index->slot_count * (index->wide ? 4 : 2));
}

static inline uint32_t nb_hash_index_next(const struct nb_hash_index *index, uint32_t slot)
{
    return slot + 1 == index->slot_count ? 0 : slot + 1;
}

/* Returns the id in a slot, or NB_NONE if the slot is empty. */
static inline uint32_t nb_hash_index_get(const struct nb_hash_index *index, uint32_t slot)
{
    return (index->wide ? ((uint32_t *)index->slots)[slot] : ((uint16_t *)index->slots)[slot]) - 1;
}

static inline void nb_hash_index_set(struct nb_hash_index *index, uint32_t slot, uint32_t id)
{
    if (index->wide)
        ((uint32_t *)index->slots)[slot] = id + 1;
    else
        ((uint16_t *)index->slots)[slot] = (uint16_t)(id + 1);
}
