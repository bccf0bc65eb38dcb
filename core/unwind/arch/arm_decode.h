/* The decoders for the two instruction sets of 32-bit ARM: A32 and Thumb (T32). They keep no state.
 *
 * Compilers move sp and return in only a few ways, so the decoders need not report every clobbered
 * register, but they do report a clobbered sp. */
#pragma once

#include "unwind/instruction.h"

enum {
    NB_ARM_R5 = 5, /* where Go keeps its sp while it calls the vDSO */
    NB_ARM_R7 = 7, /* Thumb code's frame pointer */
    NB_ARM_FP = 11,
    NB_ARM_IP,
    NB_ARM_SP,
    NB_ARM_LR,
    NB_ARM_PC,
};

struct nb_instruction nb_decode_a32(const uint8_t *code, uint64_t address);
struct nb_instruction nb_decode_t32(const uint8_t *code, uint64_t address);

/* These groups are encoded alike in both sets. Thumb's first halfword is the top of `word`. */
void nb_decode_multiple(struct nb_instruction *insn, uint32_t word);
void nb_decode_coprocessor(struct nb_instruction *insn, uint32_t word);

/* Completes an instruction: any load or copy into pc is a jump. */
void nb_decode_finish(struct nb_instruction *insn, uint64_t pc_value);
