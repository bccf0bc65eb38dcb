/* Derives unwind rules from the machine code around a pc, for an architecture that has an `isa`.
 * All state is on the caller's stack.
 *
 * The code after the pc can mislead, past a call that never returns. So can the code before the pc,
 * where data looks like a prologue. Each is therefore checked against the other. */
#pragma once

#include "unwind/code_reader.h"

/* The address of an instruction, with its Thumb bit. */
struct nb_code_position {
    struct nb_code_reader *reader;
    uint64_t pc;
    bool interrupted; /* otherwise the pc is a return address */
};

struct nb_rule_result {
    struct nb_rule rule;
    uint64_t function; /* its start; 0 unless CFI gives it, or two sources agree on the frame */
    struct nb_rule_range range; /* where the rule holds; may be empty */
    uint64_t function_size;     /* 0 unless CFI gives it */
};

/* Finds the rule at `position`, or returns false. `table_rule` is NULL, or comes from a table that
 * describes only a function's body, as .ARM.exidx does. */
NB_MUST_CHECK bool nb_analyse(struct nb_code_position position, const struct nb_rule *table_rule,
                              struct nb_rule_result *result);

/* Corrects a rule from CFI inside a prologue or an epilogue, which clang may not describe. */
void nb_analyse_edges(struct nb_code_position position, struct nb_rule_result *result);

/* Returns the straight run of code around `position` in which no instruction changes the frame. */
struct nb_rule_range nb_analyse_range(struct nb_code_position position);

/* True if the code at the program's `entry` runs straight to `position`, and makes no frame. */
bool nb_analyse_entry(struct nb_code_position position, uint64_t entry);

/* If `position` is in the trampoline that a signal handler returns to, stores the rule for it. */
NB_MUST_CHECK bool nb_analyse_signal(struct nb_code_position position, struct nb_rule *rule);

/* True if `position` is the return address that Go writes at the root of a goroutine's stack. That
 * address lies between a no-op and a call. */
bool nb_analyse_goroutine(struct nb_code_position position);

/* True if the instruction just before `position` is a call, or at the root of a goroutine. */
bool nb_analyse_follows_call(struct nb_code_position position);
