/* A call tree for each of a run's types, and the ways that stacks get into one. */
#pragma once

#include "calltree/call_tree.h"

/* Frames in any further file are kept without it. */
#define NB_CALL_TREE_FILE_LIMIT 2048
#define NB_LEAST_CALL_TREE_FILES_SIZE (16 * NB_KIB)

struct nb_trees_by_type {
    uint32_t types; /* a bit for each */
    struct nb_call_tree of[NB_TYPE_COUNT];
    struct nb_string_table files; /* it only grows, so its entries can be read without a lock */
};

/* Takes all of the arena. */
void nb_trees_by_type_init(struct nb_trees_by_type *trees, struct nb_arena *arena, uint32_t types,
                           bool keeps_files);

/* For a call tree's `files`. It takes at least NB_LEAST_CALL_TREE_FILES_SIZE, and a part of the
 * rest. */
void nb_call_tree_files_init(struct nb_string_table *files, struct nb_arena *arena);

/* Adds these samples, each under `root` unless that is NULL, then its groups, then its thread. */
void nb_call_tree_add_profile(struct nb_call_tree *tree, const struct nb_profile *profile,
                              struct nb_sample_range run, const char *root, uint32_t weight);

/* Adds the stacks that lie under one of the outermost frames of `from`; with NULL, under any. */
void nb_call_tree_add_branch(struct nb_call_tree *tree, struct nb_call_tree *from,
                             const char *root);
