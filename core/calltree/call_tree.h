/* Many stacks as one tree of calls, in fixed memory, for the files and the live views.
 *
 * When it fills, the rarest branches are folded into a [dropped] frame under their callers, so
 * every total that remains is true. Each function is also counted by itself, which survives the
 * folding. */
#pragma once

#include "profile/profile.h"

#define NB_TALLY_ID_BITS 24
#define NB_TALLY_TOP ((1U << NB_TALLY_ID_BITS) - 1) /* the parent of the outermost frames */
#define NB_TALLY_DROPPED 0                          /* the id of that name */
#define NB_LEAST_TALLY_SIZE (28 * NB_KIB)

struct nb_tally_counts {
    uint64_t self, total;
};

/* All but the total is its key. A parent comes before its children. */
struct nb_tally_node {
    uint64_t parent : NB_TALLY_ID_BITS;
    uint64_t name : NB_TALLY_ID_BITS;
    uint64_t file : 16;
    uint64_t total;
};

struct nb_tally {
    struct nb_strings names;        /* each starts with a digit: its nb_function_kind */
    struct nb_tally_counts *counts; /* by name */
    uint32_t *name_scratch;
    struct nb_table nodes;
    uint32_t *node_scratch;
    struct nb_lexicon *files; /* borrowed; NULL if frames do not keep theirs */
    enum nb_type type;
    uint64_t samples; /* or the sum of the values, here and throughout */
    uint32_t stamp;   /* marks the names of the stack that is being added */
    bool is_sorted;   /* the node scratch is in the order for walking */
    struct nb_arena memory;
};

struct nb_tally_name {
    const char *text;
    uint16_t kind; /* an nb_function_kind */
    uint16_t file;
};

static inline struct nb_tally_name nb_tally_group(const char *text)
{
    return (struct nb_tally_name){text, NB_FUNCTION_GROUP, NB_FILE_NONE};
}

static inline struct nb_tally_node *nb_tally_node(const struct nb_tally *tally, uint32_t id)
{
    return nb_table_at(&tally->nodes, id);
}

/* Takes all of the arena. */
void nb_tally_init(struct nb_tally *tally, struct nb_arena *arena);
void nb_tally_clear(struct nb_tally *tally);

/* `path` runs from the root, and has 1 to NB_FRAME_LIMIT names. */
void nb_tally_add(struct nb_tally *tally, const struct nb_tally_name *path, size_t depth,
                  uint64_t samples);

/* Takes a quarter off every count. */
void nb_tally_decay(struct nb_tally *tally);

/* Between two of the same size. */
void nb_tally_copy(struct nb_tally *to, const struct nb_tally *from);

struct nb_tally_name nb_tally_name_of(const struct nb_tally *tally, uint32_t id);

/* The id of a name, and of a node's child; or NB_NONE, which `parent` may be too. */
uint32_t nb_tally_find_name(const struct nb_tally *tally, struct nb_tally_name name);
uint32_t nb_tally_find_child(const struct nb_tally *tally, uint32_t parent,
                             struct nb_tally_name name);

/* The samples that lie under a [dropped] frame. */
uint64_t nb_tally_dropped(const struct nb_tally *tally);

static inline bool nb_tally_has_folded(const struct nb_tally *tally)
{
    return tally->nodes.gauge.overflows || tally->names.gauge.overflows;
}

/* ---- tally_walk.c ---- */

struct nb_tally_visit {
    const struct nb_tally_name *path; /* from the root */
    size_t depth;                     /* the length of the path */
    uint32_t id;
    uint64_t before; /* samples to its left, in a flame graph */
    uint64_t total, self;
};

/* Visits callers before callees, and siblings by name. */
void nb_tally_walk(struct nb_tally *tally,
                   void (*visit)(void *context, const struct nb_tally_visit *node), void *context);
