#include "calltree/trees_by_type.h"

#define FILES_PERCENT 6
#define BYTES_PER_FILE 128

void nb_call_tree_files_init(struct nb_string_table *files, struct nb_arena *arena)
{
    size_t size = NB_LEAST_CALL_TREE_FILES_SIZE + nb_percent(arena->left, FILES_PERCENT);
    struct nb_arena own =
        nb_arena_split(arena, NB_MIN(size, (size_t)NB_CALL_TREE_FILE_LIMIT * BYTES_PER_FILE));
    nb_table_init(&files->files, &own, own.left / 4, NB_CALL_TREE_FILE_LIMIT,
                  sizeof(struct nb_code_file), sizeof(struct nb_code_file));
    nb_string_set_init(&files->strings, &own, own.left, NB_NARROW_LIMIT, 30);
    nb_string_table_clear(files);
}

void nb_trees_by_type_init(struct nb_trees_by_type *trees, struct nb_arena *arena, uint32_t types,
                           bool keeps_files)
{
    trees->types = types;
    if (keeps_files)
        nb_call_tree_files_init(&trees->files, arena);
    size_t size = arena->left / NB_MAX(nb_types_count(types), 1);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (!nb_types_have(types, type))
            continue;
        struct nb_arena part = nb_arena_split(arena, size);
        nb_call_tree_init(&trees->of[type], &part);
        trees->of[type].type = type;
        trees->of[type].files = keeps_files ? &trees->files : NULL;
    }
}

/* ---- From a profile ---- */

/* Adjacent frames are mostly in the same file, so the last file's two ids are cached. */
struct file_memo {
    uint16_t profile_id, tree_id;
};

static uint16_t file_of(struct nb_call_tree *tree, const struct nb_string_table *string_table,
                        uint16_t id, struct file_memo *memo)
{
    if (tree->files && id != memo->profile_id) {
        const struct nb_code_file *file = nb_string_table_file(string_table, id);
        uint32_t own = nb_string_table_add_file(tree->files, *file,
                                                nb_string_table_at(string_table, file->name), "",
                                                nb_string_table_at(string_table, file->build_id));
        *memo = (struct file_memo){id, own == NB_NONE ? NB_FILE_NONE : (uint16_t)own};
    }
    return memo->tree_id;
}

/* The views draw all machine code of user space alike. */
static struct nb_call_tree_name name_of(struct nb_call_tree *tree,
                                        const struct nb_string_table *string_table,
                                        const struct nb_location *location, struct file_memo *memo)
{
    const struct nb_function *function = &location->function;
    const bool has_line = nb_kind_has_source(function->kind) && tree->sources == NB_SOURCES_BY_LINE;
    const bool keeps_kind =
        function->kind <= NB_FUNCTION_GROUP || has_line ||
        (function->kind == NB_FUNCTION_PYTHON && tree->sources == NB_SOURCES_BY_NAME);
    struct nb_call_tree_name name = {nb_string_table_at(string_table, function->name),
                                     keeps_kind ? function->kind : NB_FUNCTION_NATIVE,
                                     file_of(tree, string_table, function->file, memo), 0};
    if (has_line) {
        const uint32_t source =
            nb_string_table_add_file(tree->files, (struct nb_code_file){0},
                                     nb_string_table_at(string_table, function->source), "", "");
        name.file = source == NB_NONE ? NB_FILE_NONE : (uint16_t)source;
        name.line = location->line;
    }
    return name;
}

/* Stores a sample's path, root first, and returns its length, which leaves room for one more. */
static size_t path_of(struct nb_call_tree *tree, const struct nb_profile *profile,
                      const struct nb_sample *sample, struct nb_call_tree_name *path)
{
    const struct nb_string_table *string_table = profile->string_table;
    uint16_t locations[NB_FRAME_LIMIT];
    struct file_memo memo = {NB_FILE_NONE, NB_FILE_NONE};
    size_t depth = 0;
    bool has_thread = false;
    size_t count = nb_nodes_path(&profile->nodes, sample->stack, locations);
    for (size_t n = NB_MIN(count, NB_FRAME_LIMIT - 2); n > 0; n--) { /* a store may be corrupt */
        const struct nb_location *location = nb_profile_location(profile, locations[n - 1]);
        if (location->function.kind != NB_FUNCTION_GROUP && !has_thread) {
            path[depth++] = nb_call_tree_group(nb_profile_thread_name(profile, sample));
            has_thread = true;
        }
        path[depth++] = name_of(tree, string_table, location, &memo);
    }
    return depth;
}

/* Forgets every entry if an id of the tree or of the profile may have changed. */
static void check_cache(const struct nb_call_tree *tree, const struct nb_profile *profile)
{
    struct nb_stack_cache *cache = tree->cache;
    const uint64_t folds = (uint64_t)tree->nodes.gauge.overflows + tree->names.gauge.overflows;
    if (cache->tree != tree || cache->folds != folds ||
        cache->generation != profile->string_table->generation) {
        if (++cache->stamp == 0)
            memset(cache->stacks, 0, sizeof(cache->stacks));
        cache->stamp += cache->stamp == 0;
    }
    cache->tree = tree;
    cache->folds = folds;
    cache->generation = profile->string_table->generation;
}

/* Returns the tree's node for a sample's stack, and makes the frames that the cache does not know.
 * Returns NB_NONE if they may not fit. */
static uint32_t cached_node(struct nb_call_tree *tree, const struct nb_profile *profile,
                            const struct nb_sample *sample)
{
    struct nb_stack_cache *cache = tree->cache;
    const uint16_t thread = nb_profile_task(profile, sample->task)->names[NB_THREAD_NAME];
    struct file_memo memo = {NB_FILE_NONE, NB_FILE_NONE};
    uint16_t unknown[NB_FRAME_LIMIT];
    size_t count = 0;
    uint16_t id = sample->stack;
    check_cache(tree, profile);
    for (; id != NB_ROOT && count < NB_FRAME_LIMIT &&
           (cache->stacks[id].stamp != cache->stamp || cache->stacks[id].thread != thread);
         id = nb_profile_node(profile, id)->parent)
        unknown[count++] = id;
    struct nb_cached_stack known = {cache->stamp, NB_CALL_TREE_TOP, .thread = thread};
    if (id != NB_ROOT)
        known = cache->stacks[id];
    if (known.depth + count > NB_FRAME_LIMIT - 2 || !nb_call_tree_has_room(tree, count + 1))
        return NB_NONE;
    while (count-- > 0) {
        const struct nb_location *location =
            nb_profile_location(profile, nb_profile_node(profile, unknown[count])->item);
        if (location->function.kind != NB_FUNCTION_GROUP && !known.has_thread) {
            known.node = nb_call_tree_make_child(
                tree, known.node, nb_call_tree_group(nb_profile_thread_name(profile, sample)));
            known.has_thread = true;
        }
        known.node = nb_call_tree_make_child(tree, known.node,
                                             name_of(tree, profile->string_table, location, &memo));
        known.depth++;
        cache->stacks[unknown[count]] = known;
    }
    return known.node;
}

void nb_call_tree_add_profile(struct nb_call_tree *tree, const struct nb_profile *profile,
                              struct nb_sample_range run, const char *root, uint32_t weight)
{
    struct nb_call_tree_name path[NB_FRAME_LIMIT] = {nb_call_tree_group(root)};
    const size_t roots = root != NULL;
    for (uint32_t i = run.first; i < run.first + run.count;) {
        struct nb_sample_range alike = nb_profile_alike(profile, i);
        const struct nb_sample *sample = &profile->samples[i];
        const uint64_t value = nb_profile_value(profile, alike) * weight;
        i += alike.count;
        if (value == 0)
            continue;
        const uint32_t node = tree->cache && !root ? cached_node(tree, profile, sample) : NB_NONE;
        if (node != NB_NONE)
            nb_call_tree_add_to(tree, node, value);
        else
            nb_call_tree_add(tree, path, roots + path_of(tree, profile, sample, path + roots),
                             value);
    }
}

/* ---- From another call tree ---- */

struct branch_copy {
    struct nb_call_tree *tree;
    const char *root;
};

static void copy_stack(void *context, const struct nb_call_tree_visit *node)
{
    const struct branch_copy *branch_copy = context;
    bool is_root = node->depth == 1; /* a root whose branch was folded */
    if (node->self > 0 &&
        (!branch_copy->root || strcmp(node->path[0].text, branch_copy->root) == 0))
        nb_call_tree_add(branch_copy->tree, node->path + !is_root, node->depth - !is_root,
                         node->self);
}

static bool has_other_root(const struct nb_call_tree *tree, const char *root)
{
    for (uint32_t id = 0; id < tree->nodes.count; id++) {
        const struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
        if (node->parent == NB_CALL_TREE_TOP &&
            strcmp(nb_call_tree_name_of(tree, node->name).text, root) != 0)
            return true;
    }
    return false;
}

/* The functions' counts in `from` include what it has folded, which the copied stacks do not. */
static void copy_counts(struct nb_call_tree *tree, const struct nb_call_tree *from)
{
    for (uint32_t id = 0; id < from->names.count; id++) {
        const bool is_group = nb_call_tree_name_of(from, id).kind == NB_FUNCTION_GROUP;
        const char *key = nb_string_set_at(&from->names, id);
        const uint32_t own = is_group && from->counts[id].self == 0
                                 ? NB_NONE
                                 : nb_string_set_intern(&tree->names, key);
        if (own != NB_NONE)
            tree->counts[own] = (struct nb_call_tree_counts){
                from->counts[id].self, (is_group ? tree->counts[own] : from->counts[id]).total};
    }
}

void nb_call_tree_copy_branch(struct nb_call_tree *tree, struct nb_call_tree *from,
                              const char *root)
{
    nb_call_tree_walk(from, copy_stack, &(struct branch_copy){tree, root});
    if (!root || !has_other_root(from, root))
        copy_counts(tree, from);
}
