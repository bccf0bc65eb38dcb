/* A fixed-capacity hash table in an arena, with entries numbered from 0 in order of arrival. An
 * entry starts with its key, which is compared byte by byte and so must have no padding. */
#pragma once

#include "base/hash_index.h"

struct nb_table {
    uint8_t *entries;
    struct nb_hash_index index;
    uint32_t count;
    uint16_t entry_size;
    uint16_t key_size;
    struct nb_gauge gauge;
};

/* Takes at most `size` bytes of the arena, and holds at most `limit` entries. */
void nb_table_init(struct nb_table *table, struct nb_arena *arena, size_t size, uint32_t limit,
                   size_t entry_size, size_t key_size);

/* The key's id, or NB_NONE. */
uint32_t nb_table_find(const struct nb_table *table, const void *key);

/* Returns the key's id, or NB_NONE if the table is full. A new entry is zero after its key. */
uint32_t nb_table_intern(struct nb_table *table, const void *key);

/* Entries stay readable until overwritten, so that a table can be compacted into itself. */
void nb_table_clear(struct nb_table *table);

static inline void *nb_table_at(const struct nb_table *table, uint32_t id)
{
    return table->entries + (size_t)id * table->entry_size;
}

static inline uint32_t nb_table_room(const struct nb_table *table)
{
    return table->gauge.capacity - table->count;
}
