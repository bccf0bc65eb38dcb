/* The strings and files that profiles refer to by id, in an arena. A full table gets cleared. */
#pragma once

#include "base/hash_table.h"
#include "base/string_set.h"

/* A binary or, for frames that carry addresses, one of its code segments. This is a table's key. */
struct nb_code_file {
    uint64_t start; /* an ELF virtual address; start, size and offset are 0 for a whole binary */
    uint32_t size, offset;
    uint16_t name, htlhash, build_id; /* string ids; the last two are in hex, or "" */
    uint16_t zero;
};

struct nb_string_table {
    struct nb_string_set strings;
    struct nb_table files;
    uint32_t generation; /* changes whenever a clearing invalidates the ids */
};

/* The ids that every string table has. */
enum {
    NB_STRING_EMPTY,
    NB_STRING_DROPPED,
    NB_FILE_NONE = 0,
};

/* Takes all of the arena. */
void nb_string_table_init(struct nb_string_table *string_table, struct nb_arena *arena);
void nb_string_table_clear(struct nb_string_table *string_table);

/* Adds `file` with these three strings, and returns its id; or NB_NONE if there is no room. */
uint32_t nb_string_table_add_file(struct nb_string_table *string_table, struct nb_code_file file,
                                  const char *name, const char *htlhash, const char *build_id);

static inline const char *nb_string_table_at(const struct nb_string_table *string_table,
                                             uint32_t id)
{
    return nb_string_set_at(&string_table->strings, id);
}

static inline const struct nb_code_file *
nb_string_table_file(const struct nb_string_table *string_table, uint32_t id)
{
    return nb_table_at(&string_table->files, id);
}
