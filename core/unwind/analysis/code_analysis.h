/* Derives unwind rules from the machine code around a pc. All state is on the caller's stack.
 *
 * The code after the pc can mislead, past a call that never returns. So can the code before the pc,
 * where data looks like a prologue. Each is therefore checked against the other. */
#pragma once

#include "unwind/analysis/code_reader.h"

struct nb_rule_result {
    struct nb_rule rule;
    uint64_t
        function; /* its start; 0 unless a table gives it, or the code leads from there to the pc */
    struct nb_rule_range range; /* where the rule holds; may be empty */
    uint64_t function_size;     /* 0 unless CFI gives it */
};

/* Finds the rule at `position`, or returns false. `table_rule` is NULL, or comes from a table that
 * describes only a function's body, as .ARM.exidx does. */
NB_MUST_CHECK bool nb_analyse(struct nb_code_position position, const struct nb_rule *table_rule,
                              struct nb_rule_result *result);

/* Corrects a rule from CFI inside a prologue or an epilogue, which clang may not describe. */
void nb_analyse_edges(struct nb_code_position position, struct nb_rule_result *result);

/* Corrects the rule for a PLT's first entry, which saves the link register and then jumps away. */
void nb_analyse_plt_header(struct nb_code_position position, struct nb_rule *rule);

/* Returns the straight run of code around `position` in which no instruction changes the frame. */
struct nb_rule_range nb_analyse_range(struct nb_code_position position);
