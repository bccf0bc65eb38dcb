#include "symbolize/folded_symbolizer.h"

#include "base/text.h"
#include "elf/describe.h"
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
    const char *name;     /* NULL until a matching debug file gives a name */
    const char *mismatch; /* the path of a debug file in which the address starts no function */
    bool has_file;        /* a debug file matches, whether or not it names this frame */
};

struct job {
    struct nb_string_set frames;
    struct answer *answers; /* by frame */
    struct nb_string_set texts;
    struct nb_symbol_query *queries;
    struct nb_fault_guard guard;
    struct nb_call_tree *renamed;
    struct nb_error *error;
    bool has_failed;
};

static void fail_for_room(struct job *job)
{
    nb_error_set(job->error, "too many frames lack a name; compare stores instead");
    job->has_failed = true;
}

static const char *store_text(struct job *job, const char *text)
{
    uint32_t id = nb_string_set_intern(&job->texts, text);
    if (id == NB_NONE)
        fail_for_room(job);
    return id == NB_NONE ? NULL : nb_string_set_at(&job->texts, id);
}

/* Fills `queries`, sorted by address, for the frames in the file that `path` is named after. */
static size_t list_queries(struct job *job, const char *path)
{
    char file[NAME_MAX + 1];
    size_t count = 0;
    snprintf(file, sizeof(file), "%s", nb_text_basename(path));
    if (nb_text_ends_with(file, DEBUG_ENDING))
        file[strlen(file) - strlen(DEBUG_ENDING)] = '\0';
    for (uint32_t id = 0; id < job->frames.count; id++) {
        uint64_t address;
        if (nb_text_is_address_in(nb_string_set_at(&job->frames, id), file, &address))
            job->queries[count++] = (struct nb_symbol_query){address, .tag = id};
    }
    nb_queries_sort(job->queries, count);
    return count;
}

static void take_name(struct job *job, const char *path, const struct nb_elf *debug,
                      const struct nb_symbol_query *query)
{
    char name[NB_NAME_SIZE];
    struct answer *answer = &job->answers[query->tag];
    answer->has_file = true;
    if (!query->name_offset ||
        !nb_readable_symbol_name(&job->guard, debug, query->name_offset, query->name_limit, name))
        return;
    if (answer->name && strcmp(answer->name, name) != 0) {
        nb_error_set(job->error,
                     "%.100s and another file of its name disagree on %.60s; compare stores, which "
                     "hold build ids",
                     path, nb_string_set_at(&job->frames, query->tag));
        job->has_failed = true;
    }
    answer->name = store_text(job, name);
}

/* A query that shows the file to be of another build, or NULL. Some addresses, such as those of the
 * PLT, have no symbol in any build, but at least one must start a function. */
static const struct nb_symbol_query *find_mismatch(const struct nb_symbol_query *queries,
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
    struct job *job = context;
    struct nb_elf debug;
    const size_t count = list_queries(job, path);
    int fd = count > 0 ? nb_file_open_regular(AT_FDCWD, path, 0) : -1;
    if (fd >= 0 && nb_elf_read_symbols(fd, &debug)) {
        nb_symtab_find(&debug, job->queries, count);
        const struct nb_symbol_query *mismatch = find_mismatch(job->queries, count);
        if (mismatch)
            job->answers[mismatch->tag].mismatch = store_text(job, path);
        for (size_t i = 0; !mismatch && i < count; i++)
            take_name(job, path, &debug, &job->queries[i]);
    }
    nb_close(&fd);
}

static void add_renamed(void *context, const struct nb_call_tree_visit *node)
{
    const struct job *job = context;
    struct nb_call_tree_name path[NB_FRAME_LIMIT];
    if (node->self == 0)
        return;
    for (size_t i = 0; i < node->depth; i++) {
        uint32_t id = nb_string_set_find(&job->frames, node->path[i].text);
        path[i] = node->path[i];
        if (id != NB_NONE && job->answers[id].name)
            path[i].text = job->answers[id].name;
    }
    nb_call_tree_add(job->renamed, path, node->depth, node->self);
}

static void look_up(struct job *job, const char *const *folders, const struct nb_call_tree *tree)
{
    for (uint32_t id = 0; id < tree->names.count; id++) {
        const char *name = nb_call_tree_name_of(tree, id).text;
        if (strstr(name, "+0x") && nb_string_set_intern(&job->frames, name) == NB_NONE)
            fail_for_room(job);
    }
    nb_fault_guard_init(&job->guard);
    for (; *folders; folders++)
        nb_debug_folder_each(*folders, try_file, job);
    nb_fault_guard_deinit(&job->guard);
}

bool nb_folded_symbolizer_run(struct nb_arena arena, const char *const *folders,
                              struct nb_call_tree *tree, struct nb_call_tree *scratch,
                              struct nb_folded_symbolizer_counts *counts, struct nb_error *error)
{
    struct job *job = nb_arena_take(&arena, sizeof(*job));
    job->renamed = scratch;
    job->error = error;
    job->answers = nb_arena_take(&arena, NB_NARROW_LIMIT * sizeof(*job->answers));
    job->queries = nb_arena_take(&arena, NB_NARROW_LIMIT * sizeof(*job->queries));
    nb_string_set_init(&job->frames, &arena, arena.left / 4, NB_NARROW_LIMIT, 32);
    nb_string_set_init(&job->texts, &arena, arena.left, NB_NARROW_LIMIT, 128);
    look_up(job, folders, tree);
    if (job->has_failed)
        return false;

    uint32_t named = 0;
    for (uint32_t id = 0; id < job->frames.count; id++) {
        const struct answer *answer = &job->answers[id];
        named += answer->name != NULL;
        if (answer->mismatch && !answer->has_file)
            return NB_FAIL(error,
                           "no function starts at %.60s in %.100s, so it may be of another build; "
                           "give the folder of this build too, or compare stores",
                           nb_string_set_at(&job->frames, id), answer->mismatch);
    }
    counts->addresses += job->frames.count;
    counts->named += named;
    if (named > 0) {
        const struct nb_call_tree unnamed = *tree;
        nb_call_tree_clear(scratch);
        nb_call_tree_walk(tree, add_renamed, job);
        *tree = *scratch;
        *scratch = unnamed;
    }
    return true;
}
