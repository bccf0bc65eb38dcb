/* DWARF expressions, folded down to the rule form.
 *
 * A rule is made for one instruction, so the pc is a constant. That is enough to fold the
 * expressions of PLT stubs, signal frames, realigned stacks and hand-written assembly. */
#pragma once

#include "base/cursor.h"
#include "unwind/arch.h"

/* Its value is `value` + `addend`. */
struct nb_expression {
    struct nb_value value;
    int16_t addend; /* only ever beside a load */
};

/* Reads a length and that many bytes of expression. With `from_cfa` it starts with the CFA on its
 * stack. One that does not fold has the base NB_BASE_UNSUPPORTED. */
struct nb_expression nb_expression_fold(struct nb_cursor *cursor, const struct nb_arch *arch,
                                        uint64_t pc, bool from_cfa);
