/* A rule from the nearest prologue before a pc. That it is the same function's is only likely. */
#pragma once

#include "unwind/emulate.h"

struct nb_prologue {
    uint64_t start;
    struct nb_code_path path; /* from there: at the pc if that was reached, or else in the body */
    enum {
        NB_PC_REACHED, /* with no call on the way */
        NB_PC_PAST_CALL,
        NB_PC_UNSEEN,
        NB_PC_OUTSIDE, /* all of the function was seen */
    } pc;
};

/* False if none saves the link register within `max_bytes` bytes. Follows up to `step_limit`
 * instructions in search of the pc. */
NB_MUST_CHECK bool nb_prologue_find(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                                    uint32_t step_limit, struct nb_prologue *prologue);

/* The rule with its CFA based on the given register. False if that does not point into the frame.
 */
NB_MUST_CHECK bool nb_prologue_rule(const struct nb_arch *arch, const struct nb_prologue *prologue,
                                    unsigned base, struct nb_rule *rule);

/* Whether this is where a prologue saves the link register, and by how much sp is lower by then. */
NB_MUST_CHECK bool nb_prologue_saves_link(struct nb_code_reader *reader, uint64_t pc,
                                          int32_t *stack_bytes);
