/* The whole run as one tree of calls, in fixed memory, for the local outputs.
 *
 * When it fills, the rarest branches are folded into a [dropped] frame under their callers, so
 * every total that remains is true. Each function is also counted by itself, which survives the
 * folding. */
#pragma once

#include "profile/profile.h"

struct nb_tally_counts {
    uint64_t self, total;
};

struct nb_tally {
    struct nb_strings names;        /* each starts with a digit: its nb_function_kind */
    struct nb_tally_counts *counts; /* by name */
    uint32_t *name_scratch;
    struct nb_table nodes;
    uint32_t *node_scratch;
    enum nb_type type;
    uint64_t samples; /* or the sum of the values, here and throughout */
    uint32_t stamp;   /* marks the names of the stack that is being added */
};

struct nb_tally_name {
    const char *text;
    enum nb_function_kind kind;
};

struct nb_tally_visit {
    const struct nb_tally_name *path; /* from the root */
    size_t depth;                     /* the length of the path */
    uint64_t before;                  /* samples to its left, in a flame graph */
    uint64_t total, self;
};

/* Takes all of the arena. */
void nb_tally_init(struct nb_tally *tally, struct nb_arena *arena);

void nb_tally_clear(struct nb_tally *tally);

/* `path` runs from the root, and has 1 to NB_FRAME_LIMIT names. */
void nb_tally_add(struct nb_tally *tally, const struct nb_tally_name *path, size_t depth,
                  uint64_t samples);

/* Adds every sample, under its groups and then its thread's name. */
void nb_tally_add_profile(struct nb_tally *tally, const struct nb_profile *profile);

/* Visits callers before callees, and siblings by name. */
void nb_tally_walk(struct nb_tally *tally,
                   void (*visit)(void *context, const struct nb_tally_visit *node), void *context);

struct nb_tally_name nb_tally_name_of(const struct nb_tally *tally, uint32_t id);

/* The samples that lie under a [dropped] frame. */
uint64_t nb_tally_dropped(const struct nb_tally *tally);
