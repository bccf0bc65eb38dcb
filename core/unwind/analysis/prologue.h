/* Derives a rule by emulating the nearest prologue before a pc. That prologue probably belongs to
 * the pc's function, but may not. All state is on the caller's stack. */
#pragma once

#include "unwind/analysis/emulate.h"

struct nb_prologue {
    uint64_t start;
    struct nb_code_path path; /* the state at the pc, or else in the body */
    enum {
        NB_PC_REACHED, /* with no call on the way */
        NB_PC_PAST_CALL,
        NB_PC_UNSEEN,  /* not found, but some of the function was left out */
        NB_PC_OUTSIDE, /* not found, though all of the function was followed */
    } pc;
};

/* Finds a prologue that makes a frame within `max_bytes` before `pc`, or returns false.
 * Then follows up to `step_limit` instructions from that prologue in search of `pc`. */
NB_MUST_CHECK bool nb_prologue_find(struct nb_code_reader *reader, uint64_t pc, uint64_t max_bytes,
                                    uint32_t step_limit, struct nb_prologue *prologue);

/* Stores a rule whose CFA is based on register `base`. False unless that points into the frame. */
NB_MUST_CHECK bool nb_prologue_rule(const struct nb_arch *arch, const struct nb_prologue *prologue,
                                    unsigned base, struct nb_rule *rule);

/* True if a prologue saves the link register at `pc`. Stores how far sp has dropped before `pc`. */
NB_MUST_CHECK bool nb_prologue_saves_link(struct nb_code_reader *reader, uint64_t pc,
                                          int32_t *stack_bytes);
