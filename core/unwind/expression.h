/* Constant-folds DWARF expressions into the form that a rule can hold. Allocates nothing.
 *
 * A rule is made for one instruction, so the pc is a constant. That is enough to fold the
 * expressions of PLT stubs, signal frames, realigned stacks and hand-written assembly. */
#pragma once

#include "base/cursor.h"
#include "unwind/arch.h"

/* The expression's result is `value` + `addend`. */
struct nb_expression {
    struct nb_value value;
    int16_t addend;       /* 0 unless `value` is a load */
    uint8_t index, scale; /* as cfa_index and cfa_scale in nb_rule */
    bool is_guess;        /* it depends on the length of vectors, which is not sampled */
};

/* Reads a length and that many bytes of expression. With `from_cfa`, evaluation starts with the CFA
 * on the stack. If the expression does not fold, the result's base is NB_BASE_UNSUPPORTED. */
struct nb_expression nb_expression_fold(struct nb_cursor *cursor, const struct nb_arch *arch,
                                        uint64_t pc, bool from_cfa);
