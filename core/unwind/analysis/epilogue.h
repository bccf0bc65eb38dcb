/* Derives a rule by emulating the code from a pc up to a return: whatever that code does to return
 * is what an unwinder must do. This needs no function boundaries, and works in a prologue, a leaf
 * or an epilogue alike. All state is on the caller's stack. */
#pragma once

#include "unwind/analysis/code_reader.h"

/* What the emulation found, from the weakest evidence for a rule to the strongest. */
enum nb_evidence {
    NB_EVIDENCE_NONE,  /* no return, and no call either */
    NB_EVIDENCE_CALLS, /* no return, but calls, which overwrite the link register */
    NB_EVIDENCE_HINT,  /* a sign that there is no frame, such as a possible tail call */
    NB_EVIDENCE_WEAK,  /* a return on a path that is misaligned, or what may be a computed jump */
    NB_EVIDENCE_PROBABLE, /* a return, but past a call that might not come back */
    NB_EVIDENCE_CERTAIN,
};

/* Sets `rule` on finding a return or a hint. */
enum nb_evidence nb_epilogue_find(struct nb_code_position position, struct nb_rule *rule);

/* A short search from an interrupted pc, which stops at calls. Sets `rule` only if certain. */
NB_MUST_CHECK bool nb_epilogue_find_near(struct nb_code_position position, struct nb_rule *rule);

/* Whether the function at `start` is seen to leave only by returning, and never by a jump through a
 * pointer. */
bool nb_epilogue_always_returns(struct nb_code_reader *reader, uint64_t start);
