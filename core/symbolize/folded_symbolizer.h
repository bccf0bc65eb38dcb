/* Names the FILE+0xADDRESS frames of folded stacks, from debug files, in the caller's memory.
 *
 * Folded stacks hold no build ids, so a debug file is found by its name, FILE or FILE.debug. An
 * ADDRESS is the start of a function, so the file counts as the right build only if some addresses
 * start its functions and no address lies inside a function. */
#pragma once

#include "base/error.h"
#include "calltree/call_tree.h"

/* The size of the arena. Most of its pages are touched only for the largest profiles. */
#define NB_FOLDED_SYMBOLIZER_MEMORY (16 * NB_MIB)

struct nb_folded_symbolizer_counts {
    uint32_t addresses; /* distinct frames that had no name */
    uint32_t named;     /* how many of those frames got a name */
};

/* Renames the frames of `tree`, using a `scratch` tree of the same size; the two may be swapped.
 * `folders` ends in NULL. Adds to `counts`. Fails if a program's debug files are all of another
 * build, or if two matching files disagree. */
NB_MUST_CHECK bool nb_folded_symbolizer_run(struct nb_arena arena, const char *const *folders,
                                            struct nb_call_tree *tree, struct nb_call_tree *scratch,
                                            struct nb_folded_symbolizer_counts *counts,
                                            struct nb_error *error);
