/* Applies an unwind rule to a frame's registers, which gives those of its caller. It reads only the
 * capture. The caller owns all memory. */
#pragma once

#include "unwind/capture.h"

/* A plain value, so that a step can be tried again from a copy. */
struct nb_walk {
    const struct nb_stack_capture *capture;
    const struct nb_arch *arch;
    struct nb_registers registers;
    uint64_t cfa;
    size_t depth;     /* of the current frame; 0 for the leaf */
    bool interrupted; /* the pc is not a return address */
    bool has_go_frame;
    struct nb_handlers handlers;
    struct nb_rule last; /* the rule that led to this frame */

    /* The last sp on the first stack, and how that stack was left; 0 until it has been left. */
    uint64_t first_stack_end;
    struct nb_missing_stack other_stack;

    /* Why the walk has stopped, and the address that could not be read. */
    enum nb_unwind_end end;
    uint64_t needed;
};

/* Returns false. */
static inline bool nb_walk_stop(struct nb_walk *walk, enum nb_unwind_end end)
{
    walk->end = end;
    return false;
}

static inline uint64_t nb_walk_sp(const struct nb_walk *walk)
{
    return walk->registers.value[walk->arch->sp];
}

/* Each of these two stops the walk if it fails. */
NB_MUST_CHECK bool nb_walk_load(struct nb_walk *walk, uint64_t address, uint64_t *value);
NB_MUST_CHECK bool nb_walk_step(struct nb_walk *walk, const struct nb_rule *rule);
