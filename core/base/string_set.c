#include "base/string_set.h"

void nb_string_set_init(struct nb_string_set *strings, struct nb_arena *arena, size_t size,
                        uint32_t limit, size_t typical_length)
{
    struct nb_arena own = nb_arena_split(arena, size);
    *strings = (struct nb_string_set){0};
    strings->capacity = nb_hash_index_fit(size, typical_length + sizeof(*strings->starts), limit);
    strings->starts = nb_arena_take(&own, strings->capacity * sizeof(*strings->starts));
    nb_hash_index_init(&strings->index, &own, strings->capacity);
    strings->gauge.capacity = (uint32_t)own.left;
    strings->bytes = nb_arena_take(&own, own.left);
}

/* Returns the slot that holds the text, or the empty slot where the text belongs. */
static uint32_t slot_for(const struct nb_string_set *strings, const char *text)
{
    uint32_t slot = nb_hash_pick(nb_hash(text, strlen(text)), strings->index.slot_count);
    for (;; slot = nb_hash_index_next(&strings->index, slot)) {
        uint32_t id = nb_hash_index_get(&strings->index, slot);
        if (id == NB_NONE || strcmp(nb_string_set_at(strings, id), text) == 0)
            return slot;
    }
}

uint32_t nb_string_set_find(const struct nb_string_set *strings, const char *text)
{
    return nb_hash_index_get(&strings->index, slot_for(strings, text));
}

uint32_t nb_string_set_intern(struct nb_string_set *strings, const char *text)
{
    uint32_t slot = slot_for(strings, text);
    uint32_t id = nb_hash_index_get(&strings->index, slot);
    if (id != NB_NONE)
        return id;
    size_t size = strlen(text) + 1;
    if (strings->count == strings->capacity ||
        size > strings->gauge.capacity - strings->used_bytes) {
        strings->gauge.overflows++;
        return NB_NONE;
    }

    id = strings->count++;
    strings->starts[id] = strings->used_bytes;
    memmove(strings->bytes + strings->used_bytes, text, size); /* they overlap when compacting */
    strings->used_bytes += (uint32_t)size;
    nb_hash_index_set(&strings->index, slot, id);
    nb_gauge_note(&strings->gauge, strings->used_bytes);
    return id;
}

void nb_string_set_compact(struct nb_string_set *strings, uint32_t *ids)
{
    uint32_t count = strings->count;
    nb_string_set_clear(strings);
    for (uint32_t i = 0; i < count; i++) {
        if (ids[i] != NB_NONE)
            ids[i] = nb_string_set_intern(strings, nb_string_set_at(strings, i));
    }
}

void nb_string_set_clear(struct nb_string_set *strings)
{
    strings->count = 0;
    strings->used_bytes = 0;
    nb_hash_index_clear(&strings->index);
}
