#include "profile/string_table.h"

#include "profile/frame.h"

#define TYPICAL_NAME_LENGTH 48

/* In the default budget, this holds as many files as a window can have frames in. */
#define FILES_PERCENT 9

void nb_string_table_init(struct nb_string_table *string_table, struct nb_arena *arena)
{
    nb_table_init(&string_table->files, arena, nb_percent(arena->left, FILES_PERCENT),
                  NB_NARROW_LIMIT, sizeof(struct nb_code_file), sizeof(struct nb_code_file));
    nb_string_set_init(&string_table->strings, arena, arena->left, NB_NARROW_LIMIT,
                       TYPICAL_NAME_LENGTH);
    string_table->generation = 0;
    nb_string_table_clear(string_table);
}

void nb_string_table_clear(struct nb_string_table *string_table)
{
    string_table->generation++;
    nb_string_set_clear(&string_table->strings);
    nb_table_clear(&string_table->files);
    nb_string_table_add_file(string_table, (struct nb_code_file){0}, "", "", "");
    nb_string_set_intern(&string_table->strings, nb_frame_mark_name(NB_FRAME_DROPPED));
}

uint32_t nb_string_table_add_file(struct nb_string_table *string_table, struct nb_code_file file,
                                  const char *name, const char *htlhash, const char *build_id)
{
    const char *const texts[] = {name, htlhash, build_id};
    uint16_t *const ids[] = {&file.name, &file.htlhash, &file.build_id};
    for (size_t i = 0; i < NB_COUNT(texts); i++) {
        uint32_t id = nb_string_set_intern(&string_table->strings, texts[i]);
        if (id == NB_NONE)
            return NB_NONE;
        *ids[i] = (uint16_t)id;
    }
    return nb_table_intern(&string_table->files, &file);
}
