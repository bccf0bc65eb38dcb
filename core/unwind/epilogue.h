/* A rule from the code ahead of a pc: whatever that does to return is what an unwinder must do.
 * This needs no function boundaries, and holds in a prologue, a leaf or an epilogue alike. */
#pragma once

#include "unwind/code_reader.h"

enum nb_outlook {
    NB_OUTLOOK_NONE,     /* no return, and no call either */
    NB_OUTLOOK_CALLS,    /* no return, but calls, which overwrite the link register */
    NB_OUTLOOK_HINT,     /* of there being no frame, such as a jump that may be a tail call */
    NB_OUTLOOK_PROBABLE, /* a return, but past a call that might not come back */
    NB_OUTLOOK_CERTAIN,
};

/* `interrupted` unless the pc is a return address. */
enum nb_outlook nb_epilogue_find(struct nb_code_reader *reader, uint64_t pc, bool interrupted,
                                 struct nb_rule *rule);

/* For an interrupted pc, a short look that passes no call. Sets `rule` only if it is certain. */
NB_MUST_CHECK bool nb_epilogue_glance(struct nb_code_reader *reader, uint64_t pc,
                                      struct nb_rule *rule);
