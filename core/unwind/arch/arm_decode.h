/* The two instruction sets of 32-bit ARM.
 *
 * Compilers move sp and return in only a few ways, so these note no clobber but that of sp. */
#pragma once

#include "unwind/instruction.h"

enum {
    NB_ARM_R7 = 7, /* Thumb code's frame pointer */
    NB_ARM_FP = 11,
    NB_ARM_IP,
    NB_ARM_SP,
    NB_ARM_LR,
    NB_ARM_PC,
};

struct nb_instruction nb_decode_a32(const uint8_t *code, uint64_t address);
struct nb_instruction nb_decode_t32(const uint8_t *code, uint64_t address);

/* These two are encoded alike in both. A Thumb instruction's first half is the high one. */
void nb_decode_multiple(struct nb_instruction *insn, uint32_t word);
void nb_decode_coprocessor(struct nb_instruction *insn, uint32_t word);

/* Completes an instruction: any load or copy into pc is a jump. */
void nb_decode_finish(struct nb_instruction *insn, uint64_t pc_value);
