#include "profile/string_table.h"

#include "profile/frame.h"

#define TYPICAL_NAME_LENGTH 48

void nb_lexicon_init(struct nb_lexicon *lexicon, struct nb_arena *arena)
{
    nb_table_init(&lexicon->files, arena, nb_percent(arena->left, 5), NB_NARROW_LIMIT,
                  sizeof(struct nb_code_file), sizeof(struct nb_code_file));
    nb_strings_init(&lexicon->strings, arena, arena->left, NB_NARROW_LIMIT, TYPICAL_NAME_LENGTH);
    lexicon->generation = 0;
    nb_lexicon_clear(lexicon);
}

void nb_lexicon_clear(struct nb_lexicon *lexicon)
{
    lexicon->generation++;
    nb_strings_clear(&lexicon->strings);
    nb_table_clear(&lexicon->files);
    nb_lexicon_add_file(lexicon, (struct nb_code_file){0}, "", "", "");
    nb_strings_intern(&lexicon->strings, nb_frame_mark_name(NB_FRAME_DROPPED));
}

uint32_t nb_lexicon_add_file(struct nb_lexicon *lexicon, struct nb_code_file file, const char *name,
                             const char *htlhash, const char *build_id)
{
    const char *const texts[] = {name, htlhash, build_id};
    uint16_t *const ids[] = {&file.name, &file.htlhash, &file.build_id};
    for (size_t i = 0; i < NB_COUNT(texts); i++) {
        uint32_t id = nb_strings_intern(&lexicon->strings, texts[i]);
        if (id == NB_NONE)
            return NB_NONE;
        *ids[i] = (uint16_t)id;
    }
    return nb_table_intern(&lexicon->files, &file);
}
