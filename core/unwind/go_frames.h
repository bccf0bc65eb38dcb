/* Makes unwind rules for a Go program from its own table, which gives the size of each frame. The
 * few functions of the runtime that switch stacks are known by name. All state is on the caller's
 * stack. */
#pragma once

#include "unwind/analysis/code_analysis.h"

/* False if `address` is not in Go's code. It is the position's pc, or the byte before a return
 * address. */
NB_MUST_CHECK bool nb_go_rule(struct nb_code_position position, uint64_t address,
                              struct nb_rule_result *result);
