/* A call tree for each sample type, in one arena, and functions that add stacks to a tree. */
#pragma once

#include "calltree/call_tree.h"

/* The most files that frames can refer to. Frames in further files are kept with no file. */
#define NB_CALL_TREE_FILE_LIMIT 2048
#define NB_LEAST_CALL_TREE_FILES_SIZE (16 * NB_KIB)

struct nb_cached_stack {
    uint32_t stamp, node;
    uint16_t thread; /* the name that `node` lies under */
    uint16_t depth : 15, has_thread : 1;
};

/* Remembers the tree's node for each stack of a scan's profile, since a store's windows repeat
 * their stacks. It starts zeroed. Set `tree` to NULL before each scan. */
struct nb_stack_cache {
    const struct nb_call_tree *tree;
    uint64_t folds;
    uint32_t generation; /* of the profile's string table */
    uint32_t stamp;      /* of the entries that are valid */
    struct nb_cached_stack stacks[UINT16_MAX];
};

struct nb_trees_by_type {
    uint32_t types; /* a bit mask */
    struct nb_call_tree of[NB_TYPE_COUNT];
    struct nb_string_table files; /* only grows, so its entries can be read without a lock */
};

/* Takes all of the arena. */
void nb_trees_by_type_init(struct nb_trees_by_type *trees, struct nb_arena *arena, uint32_t types,
                           bool keeps_files);

/* Sets up a tree's `files`, in NB_LEAST_CALL_TREE_FILES_SIZE bytes plus up to 3% of the arena. */
void nb_call_tree_files_init(struct nb_string_table *files, struct nb_arena *arena);

/* Adds a range of samples. Each path is `root` (unless NULL), the groups, the thread, the stack. */
void nb_call_tree_add_profile(struct nb_call_tree *tree, const struct nb_profile *profile,
                              struct nb_sample_range run, const char *root, uint32_t weight);

/* Fills an empty tree with the stacks under the outermost frame `root` of `from`, or under every
 * root if it is NULL. */
void nb_call_tree_copy_branch(struct nb_call_tree *tree, struct nb_call_tree *from,
                              const char *root);
