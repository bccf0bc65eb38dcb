/* A tally for each of a run's types, and the ways that stacks get into one. */
#pragma once

#include "calltree/call_tree.h"

/* Frames in any further file are kept without it. */
#define NB_TALLY_FILE_LIMIT 2048
#define NB_LEAST_TALLY_FILES_SIZE (16 * NB_KIB)

struct nb_tallies {
    uint32_t types; /* a bit for each */
    bool keeps_files;
    struct nb_tally of[NB_TYPE_COUNT];
    struct nb_lexicon files; /* it only grows, so its entries can be read without a lock */
};

/* Takes all of the arena. */
void nb_tallies_init(struct nb_tallies *tallies, struct nb_arena *arena, uint32_t types,
                     bool keeps_files);

/* For a tally's `files`. It takes at least NB_LEAST_TALLY_FILES_SIZE, and a part of the rest. */
void nb_tally_files_init(struct nb_lexicon *files, struct nb_arena *arena);

/* Adds these samples, each under `root` unless that is NULL, then its groups, then its thread. */
void nb_tally_add_profile(struct nb_tally *tally, const struct nb_profile *profile,
                          struct nb_run run, const char *root, uint32_t weight);

/* Adds the stacks that lie under one of the outermost frames of `from`; with NULL, under any. */
void nb_tally_add_branch(struct nb_tally *tally, struct nb_tally *from, const char *root);
