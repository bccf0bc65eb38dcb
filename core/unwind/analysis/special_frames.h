/* Recognizes, by their machine code, the frames that are not those of ordinary calls. All state is
 * on the caller's stack. */
#pragma once

#include "unwind/analysis/code_reader.h"

/* True if the code at the program's `entry` runs straight to `position`, and makes no frame. */
bool nb_analyse_entry(struct nb_code_position position, uint64_t entry);

/* If `position` is in the trampoline that a signal handler returns to, stores the rule for it. */
NB_MUST_CHECK bool nb_analyse_signal(struct nb_code_position position, struct nb_rule *rule);

/* True if `position` is a return address that no call has left, but that was written at the root of
 * a new stack, as makecontext does for a fiber. */
bool nb_analyse_fiber_root(struct nb_code_position position);

/* An interpreter such as LuaJIT's makes a frame as it is called, and from then on only jumps. The
 * code that it generates runs in that frame too. If `position` follows a call of such an
 * interpreter, stores the rule for the interpreter's frame. */
NB_MUST_CHECK bool nb_analyse_interpreter_call(struct nb_code_position position,
                                               struct nb_rule *rule);

/* For a leaf whose link register is not known. If `position` follows a call of a function that
 * itself calls the function of `leaf_pc`, returns that inner call's return address, or else 0.
 * `slot` is how far above the leaf's CFA the address of `position` was found, which must be where
 * the function saves it. */
uint64_t nb_analyse_lost_link(struct nb_code_position position, uint64_t leaf_pc, int32_t slot);
