/* The instruction decoder for x86-64. It keeps no state.
 *
 * It finds the length of any instruction, but the effects only of those that move sp, copy a whole
 * register or pass control. It need not report every clobbered register. */
#pragma once

#include "unwind/instruction.h"

enum {
    NB_X86_RAX,
    NB_X86_RDX,
    NB_X86_RCX,
    NB_X86_RBX,
    NB_X86_RSI,
    NB_X86_RDI,
    NB_X86_RBP,
    NB_X86_RSP,
    NB_X86_R8,
    NB_X86_R12 = 12,
    NB_X86_R13,
    NB_X86_R14,
    NB_X86_RIP = 16,
};

struct nb_instruction nb_decode_x86_64(const uint8_t *code, uint64_t address);
