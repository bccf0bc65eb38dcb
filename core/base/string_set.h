/* A fixed-capacity set of strings in an arena, numbered from 0 in order of arrival. */
#pragma once

#include "base/hash_index.h"

struct nb_string_set {
    char *bytes;
    uint32_t *starts;
    struct nb_hash_index index;
    uint32_t count;
    uint32_t capacity;
    uint32_t used_bytes;
    struct nb_gauge gauge; /* in bytes */
};

/* Takes at most `size` bytes of the arena, laid out for strings of `typical_length` bytes. */
void nb_string_set_init(struct nb_string_set *strings, struct nb_arena *arena, size_t size,
                        uint32_t limit, size_t typical_length);

/* The id of `text`, or NB_NONE. */
uint32_t nb_string_set_find(const struct nb_string_set *strings, const char *text);

/* Returns the id of `text`, after adding a copy if it is new; NB_NONE if there is no room. */
uint32_t nb_string_set_intern(struct nb_string_set *strings, const char *text);

/* Removes each string i whose ids[i] is NB_NONE, and stores the others' new ids in `ids`. */
void nb_string_set_compact(struct nb_string_set *strings, uint32_t *ids);

void nb_string_set_clear(struct nb_string_set *strings);

static inline const char *nb_string_set_at(const struct nb_string_set *strings, uint32_t id)
{
    return strings->bytes + strings->starts[id];
}
