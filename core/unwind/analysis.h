/* What can be told about a pc from the machine code around it. All of this needs an `isa`.
 *
 * The code ahead can mislead, past a call that never returns; and so can the code behind, where
 * data looks like a prologue. So each is checked against the other. */
#pragma once

#include "unwind/code_reader.h"

/* An instruction, with its Thumb bit. */
struct nb_code_position {
    struct nb_code_reader *reader;
    uint64_t pc;
    bool interrupted; /* otherwise the pc is a return address */
};

struct nb_finding {
    struct nb_rule rule;
    uint64_t function;   /* where its prologue starts; 0 unless two sources agree on its frame */
    struct nb_row range; /* may be empty */
};

/* `table_rule` is the rule from a table that describes only a function's body, or NULL. */
NB_MUST_CHECK bool nb_analyse(struct nb_code_position position, const struct nb_rule *table_rule,
                              struct nb_finding *result);

/* Corrects a finding from CFI inside a prologue or an epilogue, which clang may not describe. */
void nb_analyse_edges(struct nb_code_position position, struct nb_finding *result);

/* The straight run of code around the spot in which no instruction touches the frame. */
struct nb_row nb_analyse_range(struct nb_code_position position);

/* Whether the program's first code runs straight to here, making no frame. */
bool nb_analyse_entry(struct nb_code_position position, uint64_t entry);

/* The rule if this is the code that a signal handler returns to. */
NB_MUST_CHECK bool nb_analyse_signal(struct nb_code_position position, struct nb_rule *rule);

/* Whether this is the return address that Go plants at a goroutine's root: between an instruction
 * that does nothing and a call. */
bool nb_analyse_goroutine(struct nb_code_position position);

/* That one counts too. */
bool nb_analyse_follows_call(struct nb_code_position position);
