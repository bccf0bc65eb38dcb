#include "symbolize/folded_symbolizer.h"

#include "base/text.h"
#include "os/file.h"
#include "symbolize/debug_file.h"
#include "symbolize/demangle.h"
#include "symbolize/symbol_lookup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#define DEBUG_ENDING ".debug"

/* What is known of one frame that reads FILE+0xADDRESS. */
struct answer {
    const char *name;   /* NULL until a debug file that fits has one */
    const char *misfit; /* the path of a debug file in which the address starts no function */
    bool has_file;      /* a debug file fits, whether or not it names this frame */
};

struct naming {
    struct nb_string_set frames;
    struct answer *answers; /* by frame */
    struct nb_string_set texts;
    struct nb_symbol_query *queries;
    struct nb_fault_guard guard;
    struct nb_call_tree *renamed;
    struct nb_error *error;
    bool has_failed;
};

static void fail_for_room(struct naming *naming)
{
    nb_error_set(naming->error, "too many frames lack a name; compare stores instead");
    naming->has_failed = true;
}

static const char *keep(struct naming *naming, const char *text)
{
    uint32_t id = nb_string_set_intern(&naming->texts, text);
    if (id == NB_NONE)
        fail_for_room(naming);
    return id == NB_NONE ? NULL : nb_string_set_at(&naming->texts, id);
}

/* The queries for the frames that a debug file's name stands for, in order of address. */
static size_t list_queries(struct naming *naming, const char *path)
{
    char file[NAME_MAX + 1];
    size_t count = 0;
    snprintf(file, sizeof(file), "%s", nb_text_basename(path));
    if (nb_text_ends_with(file, DEBUG_ENDING))
        file[strlen(file) - strlen(DEBUG_ENDING)] = '\0';
    for (uint32_t id = 0; id < naming->frames.count; id++) {
        uint64_t address;
        if (nb_text_is_address_in(nb_string_set_at(&naming->frames, id), file, &address))
            naming->queries[count++] = (struct nb_symbol_query){address, .tag = id};
    }
    nb_queries_sort(naming->queries, count);
    return count;
}

static void take_name(struct naming *naming, const char *path, const struct nb_elf *debug,
                      const struct nb_symbol_query *query)
{
    char name[NB_NAME_SIZE];
    struct answer *answer = &naming->answers[query->tag];
    answer->has_file = true;
    if (!query->name_offset || !nb_readable_symbol_name(&naming->guard, debug, query->name_offset,
                                                        query->name_limit, name))
        return;
    if (answer->name && strcmp(answer->name, name) != 0) {
        nb_error_set(naming->error,
                     "%.100s and another file of its name disagree on %.60s; compare stores, which "
                     "hold build ids",
                     path, nb_string_set_at(&naming->frames, query->tag));
        naming->has_failed = true;
    }
    answer->name = keep(naming, name);
}

/* A query that shows the file to be of another build, or NULL. Some addresses, such as those of the
 * PLT, have no symbol in any build, but at least one must start a function. */
static const struct nb_symbol_query *find_misfit(const struct nb_symbol_query *queries,
                                                 size_t count)
{
    bool names_any = false;
    for (size_t i = 0; i < count; i++) {
        if (queries[i].name_offset && queries[i].distance > 0)
            return &queries[i];
        names_any |= queries[i].name_offset != 0;
    }
    return names_any ? NULL : queries;
}

static void try_file(void *context, const char *path)
{
    struct naming *naming = context;
    struct nb_elf debug;
    const size_t count = list_queries(naming, path);
    int fd = count > 0 ? nb_file_open_regular(AT_FDCWD, path, 0) : -1;
    if (fd >= 0 && nb_elf_read_symbols(fd, &debug)) {
        nb_symtab_find(&debug, naming->queries, count);
        const struct nb_symbol_query *misfit = find_misfit(naming->queries, count);
        if (misfit)
            naming->answers[misfit->tag].misfit = keep(naming, path);
        for (size_t i = 0; !misfit && i < count; i++)
            take_name(naming, path, &debug, &naming->queries[i]);
    }
    nb_close(&fd);
}

static void add_renamed(void *context, const struct nb_call_tree_visit *node)
{
    const struct naming *naming = context;
    struct nb_call_tree_name path[NB_FRAME_LIMIT];
    if (node->self == 0)
        return;
    for (size_t i = 0; i < node->depth; i++) {
        uint32_t id = nb_string_set_find(&naming->frames, node->path[i].text);
        path[i] = node->path[i];
        if (id != NB_NONE && naming->answers[id].name)
            path[i].text = naming->answers[id].name;
    }
    nb_call_tree_add(naming->renamed, path, node->depth, node->self);
}

static void look_up(struct naming *naming, const char *const *folders,
                    const struct nb_call_tree *tree)
{
    for (uint32_t id = 0; id < tree->names.count; id++) {
        const char *name = nb_call_tree_name_of(tree, id).text;
        if (strstr(name, "+0x") && nb_string_set_intern(&naming->frames, name) == NB_NONE)
            fail_for_room(naming);
    }
    nb_fault_guard_init(&naming->guard);
    for (; *folders; folders++)
        nb_debug_folder_each(*folders, try_file, naming);
    nb_fault_guard_deinit(&naming->guard);
}

bool nb_folded_symbolizer_run(struct nb_arena arena, const char *const *folders,
                              struct nb_call_tree *tree, struct nb_call_tree *scratch,
                              struct nb_folded_symbolizer_counts *counts, struct nb_error *error)
{
    struct naming *naming = nb_arena_take(&arena, sizeof(*naming));
    naming->renamed = scratch;
    naming->error = error;
    naming->answers = nb_arena_take(&arena, NB_NARROW_LIMIT * sizeof(*naming->answers));
    naming->queries = nb_arena_take(&arena, NB_NARROW_LIMIT * sizeof(*naming->queries));
    nb_string_set_init(&naming->frames, &arena, arena.left / 4, NB_NARROW_LIMIT, 32);
    nb_string_set_init(&naming->texts, &arena, arena.left, NB_NARROW_LIMIT, 128);
    look_up(naming, folders, tree);
    if (naming->has_failed)
        return false;

    uint32_t named = 0;
    for (uint32_t id = 0; id < naming->frames.count; id++) {
        const struct answer *answer = &naming->answers[id];
        named += answer->name != NULL;
        if (answer->misfit && !answer->has_file)
            return NB_FAIL(error,
                           "no function starts at %.60s in %.100s, so it may be of another build; "
                           "give the folder of this build too, or compare stores",
                           nb_string_set_at(&naming->frames, id), answer->misfit);
    }
    counts->addresses += naming->frames.count;
    counts->named += named;
    if (named > 0) {
        const struct nb_call_tree unnamed = *tree;
        nb_call_tree_clear(scratch);
        nb_call_tree_walk(tree, add_renamed, naming);
        *tree = *scratch;
        *scratch = unnamed;
    }
    return true;
}
