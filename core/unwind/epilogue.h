/* A rule from the code ahead of a pc: whatever that does to return is what an unwinder must do.
 * This needs no function boundaries, and holds in a prologue, a leaf or an epilogue alike. */
#pragma once

#include "unwind/code_reader.h"

enum nb_evidence {
    NB_EVIDENCE_NONE,     /* no return, and no call either */
    NB_EVIDENCE_CALLS,    /* no return, but calls, which overwrite the link register */
    NB_EVIDENCE_HINT,     /* of there being no frame, such as a jump that may be a tail call */
    NB_EVIDENCE_PROBABLE, /* a return, but past a call that might not come back */
    NB_EVIDENCE_CERTAIN,
};

/* `interrupted` unless the pc is a return address. */
enum nb_evidence nb_epilogue_find(struct nb_code_reader *reader, uint64_t pc, bool interrupted,
                                  struct nb_rule *rule);

/* For an interrupted pc, a short look that passes no call. Sets `rule` only if it is certain. */
NB_MUST_CHECK bool nb_epilogue_find_near(struct nb_code_reader *reader, uint64_t pc,
                                         struct nb_rule *rule);
