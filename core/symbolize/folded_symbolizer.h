/* Names for the frames of folded stacks that read FILE+0xADDRESS, from debug files.
 *
 * Folded stacks hold no build ids. So a debug file is found by its name, FILE or FILE.debug, and is
 * taken for the right build only if the addresses start its functions, and none lies inside one: a
 * frame with no symbol is called after its function's start. The caller owns all the memory. */
#pragma once

#include "base/error.h"
#include "calltree/call_tree.h"

/* Most of it is touched only for the largest profiles. */
#define NB_FOLDED_SYMBOLIZER_MEMORY (16 * NB_MIB)

struct nb_folded_symbolizer_counts {
    uint32_t addresses; /* distinct frames that had no name */
    uint32_t named;     /* those that got one */
};

/* Renames the frames of `call tree`, by way of `scratch`, which has the same size; the two may
 * change places. `folders` ends in NULL. Adds to `counts`. Fails if a program's debug files are all
 * of another build, or if two of them fit and disagree. */
NB_MUST_CHECK bool nb_folded_symbolizer_run(struct nb_arena arena, const char *const *folders,
                                            struct nb_call_tree *tree, struct nb_call_tree *scratch,
                                            struct nb_folded_symbolizer_counts *counts,
                                            struct nb_error *error);
