/* Measures how much of a profile has incomplete stacks, for the summary at the end of a run. */
#pragma once

#include "calltree/call_tree.h"

/* In samples for the CPU, and otherwise in the type's own unit. */
struct nb_incomplete_stacks {
    uint64_t total;
    uint64_t truncated; /* with a [truncated] frame */
    uint64_t dropped;   /* that end in a [dropped] frame */
};

/* Overwrites the profile's scratch array, `by_node`. */
void nb_incomplete_stacks_add_profile(struct nb_incomplete_stacks *sum,
                                      const struct nb_profile *profile);
struct nb_incomplete_stacks nb_incomplete_stacks_of_tree(const struct nb_call_tree *tree);
