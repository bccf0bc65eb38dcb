/* Merges many stacks into one call tree in an arena, for the output files and the live views.
 *
 * When the tree fills, its rarest branches are folded into a [dropped] frame under their callers,
 * so every count that remains is true. Each function also has counts that survive the folding. */
#pragma once

#include "profile/profile.h"

#define NB_CALL_TREE_ID_BITS 24
/* The parent of the outermost frames. */
#define NB_CALL_TREE_TOP ((1U << NB_CALL_TREE_ID_BITS) - 1)
#define NB_CALL_TREE_DROPPED 0 /* the id of the name [dropped] */
#define NB_LEAST_CALL_TREE_SIZE (28 * NB_KIB)

struct nb_call_tree_counts {
    uint64_t self, total;
};

/* The fields before `total` are the table's key. A parent has a lower id than its children. */
struct nb_call_tree_node {
    uint64_t parent : NB_CALL_TREE_ID_BITS;
    uint64_t name : NB_CALL_TREE_ID_BITS;
    uint64_t file : 16;
    uint64_t total;
};

struct nb_call_tree {
    struct nb_string_set names;         /* each starts with a digit: its nb_function_kind */
    struct nb_call_tree_counts *counts; /* by name */
    uint32_t *name_scratch;
    struct nb_table nodes;
    uint32_t *node_scratch;
    struct nb_string_table *files; /* borrowed; NULL if frames do not record their files */
    struct nb_stack_cache *cache;  /* borrowed, and may be shared; or NULL */
    enum nb_type type;
    enum {
        NB_SOURCES_BY_NAME,
        NB_SOURCES_BY_LINE, /* each line of each source file has a name of its own; needs `files` */
        NB_SOURCES_AS_NATIVE, /* as in folded stacks */
    } sources;                /* how the functions that have source files are kept */
    uint64_t samples; /* "samples" in this module are sums of values, for types other than CPU */
    uint32_t stamp;   /* marks, in name_scratch, the names of the stack that is being added */
    bool is_sorted;   /* node_scratch holds the node ids in the order for walking */
    struct nb_arena memory;
};

struct nb_call_tree_name {
    const char *text;
    uint16_t kind; /* an nb_function_kind */
    uint16_t file; /* for a kind that has one, its source file */
    uint32_t line; /* in that file, in a tree that keeps lines */
};

static inline struct nb_call_tree_name nb_call_tree_group(const char *text)
{
    return (struct nb_call_tree_name){text, NB_FUNCTION_GROUP, NB_FILE_NONE, 0};
}

static inline struct nb_call_tree_node *nb_call_tree_node(const struct nb_call_tree *tree,
                                                          uint32_t id)
{
    return nb_table_at(&tree->nodes, id);
}

/* Takes all of the arena. */
void nb_call_tree_init(struct nb_call_tree *tree, struct nb_arena *arena);
void nb_call_tree_clear(struct nb_call_tree *tree);

/* `path` runs from the root, and has 1 to NB_FRAME_LIMIT names. */
void nb_call_tree_add(struct nb_call_tree *tree, const struct nb_call_tree_name *path, size_t depth,
                      uint64_t samples);

/* The steps of nb_call_tree_add, for a caller that knows some of the path's nodes. If the tree has
 * room for that many frames, make each of them, and then add to the last. A node's id holds until
 * the tree is cleared or folded. */
bool nb_call_tree_has_room(const struct nb_call_tree *tree, size_t depth);
uint32_t nb_call_tree_make_child(struct nb_call_tree *tree, uint32_t parent,
                                 struct nb_call_tree_name name);
void nb_call_tree_add_to(struct nb_call_tree *tree, uint32_t leaf, uint64_t samples);

/* Reduces every count by a quarter. */
void nb_call_tree_decay(struct nb_call_tree *tree);

/* The two trees must have been given arenas of the same size. */
void nb_call_tree_copy(struct nb_call_tree *to, const struct nb_call_tree *from);

struct nb_call_tree_name nb_call_tree_name_of(const struct nb_call_tree *tree, uint32_t id);

/* These return the id of a name and of a node's child, or NB_NONE. `parent` may be NB_NONE. */
uint32_t nb_call_tree_find_name(const struct nb_call_tree *tree, struct nb_call_tree_name name);
uint32_t nb_call_tree_find_child(const struct nb_call_tree *tree, uint32_t parent,
                                 struct nb_call_tree_name name);

/* Orders two names as every table of functions does: by self, by total, and then by their text. */
int nb_call_tree_compare_names(const struct nb_call_tree *tree, uint32_t a, uint32_t b);

/* The samples that lie under a [dropped] frame. */
uint64_t nb_call_tree_dropped(const struct nb_call_tree *tree);

static inline bool nb_call_tree_has_folded(const struct nb_call_tree *tree)
{
    return tree->nodes.gauge.overflows || tree->names.gauge.overflows;
}

/* ---- walk.c ---- */

struct nb_call_tree_visit {
    const struct nb_call_tree_name *path; /* from the root */
    size_t depth;                         /* the length of the path */
    uint32_t id;
    uint64_t before; /* samples to its left, in a flame graph */
    uint64_t total, self;
};

/* Visits callers before callees, and siblings by name. */
void nb_call_tree_walk(struct nb_call_tree *tree,
                       void (*visit)(void *context, const struct nb_call_tree_visit *node),
                       void *context);
