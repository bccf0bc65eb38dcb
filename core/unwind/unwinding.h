/* The state of one call of nb_unwind. It steps from frame to frame, and when a frame's rule leads
 * to no caller, it takes that step again by other rules. The caller owns all memory. */
#pragma once

#include "unwind/step.h"

struct nb_unwinding {
    struct nb_rule_cache *rules;
    struct nb_address_space space;
    struct nb_walk walk;

    /* Of the last frame that was located. */
    struct nb_code_site site;
    bool is_generated;
    /* The last step restored the frame pointer from where that pointed. A compiler that keeps such
     * a chain in one function does so in all. */
    bool has_followed_chain;

    /* For taking the last step again. */
    unsigned tries_left;
    bool has_failed;
    struct nb_walk before_step, first_failure;
};

static inline bool nb_is_kernel_helper(const struct nb_arch *arch, uint64_t pc)
{
    return arch->kernel_helpers != 0 && pc - arch->kernel_helpers < 4 * NB_KIB;
}

/* Finds the code at a pc. The site's `elf` is NULL if the code cannot be read. */
NB_MUST_CHECK bool nb_unwinding_locate(const struct nb_unwinding *self, uint64_t pc,
                                       bool interrupted, struct nb_resolved_address *place,
                                       struct nb_code_site *site);

NB_MUST_CHECK bool nb_unwinding_step(struct nb_unwinding *self, const struct nb_rule *rule);

/* For when the last step has failed, or has led to no frame. If no other rule is left, this returns
 * false, and the walk is as it first stopped. */
NB_MUST_CHECK bool nb_unwinding_step_again(struct nb_unwinding *self);
