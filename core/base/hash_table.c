#include "base/hash_table.h"

void nb_table_init(struct nb_table *table, struct nb_arena *arena, size_t size, uint32_t limit,
                   size_t entry_size, size_t key_size)
{
    uint32_t capacity = nb_hash_index_fit(size, entry_size, limit);
    *table = (struct nb_table){
        .entries = nb_arena_take(arena, capacity * entry_size),
        .entry_size = (uint16_t)entry_size,
        .key_size = (uint16_t)key_size,
        .gauge.capacity = capacity,
    };
    nb_hash_index_init(&table->index, arena, capacity);
}

/* Faster than musl's memcmp, which compares a byte at a time. Keys are a few words long. */
static bool are_equal(const uint8_t *a, const uint8_t *b, size_t size)
{
    uint32_t words[2];
    for (; size >= sizeof(*words);
         a += sizeof(*words), b += sizeof(*words), size -= sizeof(*words)) {
        memcpy(&words[0], a, sizeof(*words));
        memcpy(&words[1], b, sizeof(*words));
        if (words[0] != words[1])
            return false;
    }
    return size == 0 || memcmp(a, b, size) == 0;
}

/* Returns the slot that holds the key, or the empty slot where the key belongs. */
static uint32_t slot_for(const struct nb_table *table, const void *key)
{
    uint32_t slot = nb_hash_pick(nb_hash(key, table->key_size), table->index.slot_count);
    for (;; slot = nb_hash_index_next(&table->index, slot)) {
        uint32_t id = nb_hash_index_get(&table->index, slot);
        if (id == NB_NONE || are_equal(nb_table_at(table, id), key, table->key_size))
            return slot;
    }
}

uint32_t nb_table_find(const struct nb_table *table, const void *key)
{
    return nb_hash_index_get(&table->index, slot_for(table, key));
}

uint32_t nb_table_intern(struct nb_table *table, const void *key)
{
    uint32_t slot = slot_for(table, key);
    uint32_t id = nb_hash_index_get(&table->index, slot);
    if (id != NB_NONE)
        return id;
    if (nb_table_room(table) == 0) {
        table->gauge.overflows++;
        return NB_NONE;
    }

    id = table->count++;
    uint8_t *entry = nb_table_at(table, id);
    memcpy(entry, key, table->key_size);
    memset(entry + table->key_size, 0, table->entry_size - table->key_size);
    nb_hash_index_set(&table->index, slot, id);
    nb_gauge_note(&table->gauge, table->count);
    return id;
}

void nb_table_clear(struct nb_table *table)
{
    table->count = 0;
    nb_hash_index_clear(&table->index);
}
