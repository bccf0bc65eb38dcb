/* Guesses where functions start, by decoding straight through the code before a pc. A function
 * starts after an instruction that does not lead to the next, and after any padding. All state is
 * on the caller's stack. */
#pragma once

#include "unwind/analysis/code_reader.h"

/* For x86-64. Finds the last function that starts from `from` up to `to`, and makes a frame. */
NB_MUST_CHECK bool nb_function_start_with_frame(struct nb_code_reader *reader, uint64_t from,
                                                uint64_t to, uint64_t *start);

/* Whether the code at `start` gets to `pc` with no call on the way. */
bool nb_function_leads_to(struct nb_code_reader *reader, uint64_t start, uint64_t pc);

/* For a function that has no frame at `pc`. Returns its start, or that of its part that holds the
 * pc; or 0. */
uint64_t nb_function_start_without_frame(struct nb_code_reader *reader, uint64_t pc);
