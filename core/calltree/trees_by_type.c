#include "calltree/trees_by_type.h"

#define FILES_PERCENT 3
#define BYTES_A_FILE 128

void nb_tally_files_init(struct nb_lexicon *files, struct nb_arena *arena)
{
    size_t size = NB_LEAST_TALLY_FILES_SIZE + nb_percent(arena->left, FILES_PERCENT);
    struct nb_arena own =
        nb_arena_split(arena, NB_MIN(size, (size_t)NB_TALLY_FILE_LIMIT * BYTES_A_FILE));
    nb_table_init(&files->files, &own, own.left / 4, NB_TALLY_FILE_LIMIT,
                  sizeof(struct nb_code_file), sizeof(struct nb_code_file));
    nb_strings_init(&files->strings, &own, own.left, NB_NARROW_LIMIT, 30);
    nb_lexicon_clear(files);
}

void nb_tallies_init(struct nb_tallies *tallies, struct nb_arena *arena, uint32_t types,
                     bool keeps_files)
{
    tallies->types = types;
    tallies->keeps_files = keeps_files;
    if (keeps_files)
        nb_tally_files_init(&tallies->files, arena);
    size_t size = arena->left / NB_MAX(nb_types_count(types), 1);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (!nb_types_have(types, type))
            continue;
        struct nb_arena part = nb_arena_split(arena, size);
        nb_tally_init(&tallies->of[type], &part);
        tallies->of[type].type = type;
        tallies->of[type].files = keeps_files ? &tallies->files : NULL;
    }
}

/* ---- From a profile ---- */

/* Neighbours on a stack are mostly in one file, so the last is remembered. */
struct file_memo {
    uint16_t theirs, ours;
};

static uint16_t file_of(struct nb_tally *tally, const struct nb_lexicon *lexicon, uint16_t id,
                        struct file_memo *memo)
{
    if (tally->files && id != memo->theirs) {
        const struct nb_code_file *file = nb_lexicon_file(lexicon, id);
        uint32_t own =
            nb_lexicon_add_file(tally->files, *file, nb_lexicon_string(lexicon, file->name), "",
                                nb_lexicon_string(lexicon, file->build_id));
        *memo = (struct file_memo){id, own == NB_NONE ? NB_FILE_NONE : (uint16_t)own};
    }
    return memo->ours;
}

/* Leaves room for a root. */
static size_t path_of(struct nb_tally *tally, const struct nb_profile *profile,
                      const struct nb_sample *sample, struct nb_tally_name *path)
{
    const struct nb_lexicon *lexicon = profile->lexicon;
    uint16_t locations[NB_FRAME_LIMIT];
    struct file_memo memo = {NB_FILE_NONE, NB_FILE_NONE};
    size_t depth = 0;
    bool has_thread = false;
    size_t count = nb_nodes_path(&profile->nodes, sample->stack, locations);
    for (size_t n = NB_MIN(count, NB_FRAME_LIMIT - 2); n > 0; n--) { /* a store may hold anything */
        struct nb_function function = nb_profile_location(profile, locations[n - 1])->function;
        if (function.kind != NB_FUNCTION_GROUP && !has_thread) {
            path[depth++] = nb_tally_group(nb_profile_thread_name(profile, sample));
            has_thread = true;
        }
        path[depth++] =
            (struct nb_tally_name){nb_lexicon_string(lexicon, function.name), function.kind,
                                   file_of(tally, lexicon, function.file, &memo)};
    }
    return depth;
}

void nb_tally_add_profile(struct nb_tally *tally, const struct nb_profile *profile,
                          struct nb_run run, const char *root, uint32_t weight)
{
    struct nb_tally_name path[NB_FRAME_LIMIT] = {nb_tally_group(root)};
    const size_t roots = root != NULL;
    for (uint32_t i = run.first; i < run.first + run.count;) {
        struct nb_run alike = nb_profile_alike(profile, i);
        size_t depth = roots + path_of(tally, profile, &profile->samples[i], path + roots);
        nb_tally_add(tally, path, depth, nb_profile_value(profile, alike) * weight);
        i += alike.count;
    }
}

/* ---- From another tally ---- */

struct graft {
    struct nb_tally *tally;
    const char *root;
};

static void graft_stack(void *context, const struct nb_tally_visit *node)
{
    const struct graft *graft = context;
    bool is_bare = node->depth == 1; /* a root that has itself been folded */
    if (node->self > 0 && (!graft->root || strcmp(node->path[0].text, graft->root) == 0))
        nb_tally_add(graft->tally, node->path + !is_bare, node->depth - !is_bare, node->self);
}

void nb_tally_add_branch(struct nb_tally *tally, struct nb_tally *from, const char *root)
{
    nb_tally_walk(from, graft_stack, &(struct graft){tally, root});
}
