/* Decodes ARM (A32) instructions. Comments give encodings high bit first. */
#include "unwind/arch/arm_decode.h"

#define ALWAYS 14 /* the condition code AL */

enum {
    OP_SUB = 2,
    OP_ADD = 4,
    OP_MOV = 13,
};

/* ldm, stm, push and pop: cond 100P U.WL Rn registers */
void nb_decode_multiple(struct nb_instruction *insn, uint32_t word)
{
    for (uint32_t left = nb_bits(word, 15, 0); left != 0; left &= left - 1)
        nb_op_transfer(insn, (uint32_t)__builtin_ctz(left));
    bool before = word >> 24 & 1;
    bool up = word >> 23 & 1;
    int32_t size = 4 * insn->transfer.count;
    nb_op_address(insn, !(word >> 20 & 1), nb_bits(word, 19, 16), up ? size : -size, !up,
                  word >> 21 & 1);
    insn->transfer.offset += before == up ? 4 : 0;
}

/* Coprocessor loads and stores, such as vpush and vpop: cond 110P U.WL Rn .... .... words */
void nb_decode_coprocessor(struct nb_instruction *insn, uint32_t word)
{
    uint32_t base = nb_bits(word, 19, 16);
    if (word >> 21 & 1)
        nb_op_set(insn, base, base, (word >> 23 & 1 ? 4 : -4) * (int32_t)nb_bits(word, 7, 0));
}

void nb_decode_finish(struct nb_instruction *insn, uint64_t pc_value)
{
    bool loads = insn->transfer.count > 0 && !insn->transfer.is_store;
    uint8_t base = insn->transfer.base;
    if (loads && base == NB_ARM_PC)
        insn->literal = pc_value + (uint64_t)(int64_t)insn->transfer.offset;
    if (loads && insn->transfer.registers[insn->transfer.count - 1] == NB_ARM_PC) {
        nb_op_jump_via(insn, NB_ARM_PC);
        if (base == NB_ARM_IP || base == NB_ARM_PC)
            insn->flow = NB_FLOW_STUB;
    }
    if (insn->sum.present && insn->sum.to == NB_ARM_PC)
        nb_op_jump_via(insn, insn->sum.from % NB_REGISTER_COUNT);
}

/* ldr and str: cond 01RP UBWL Rn Rt offset. ldrd and strd have the same P, U, W, Rn and Rt. */
static void load_or_store(struct nb_instruction *insn, uint32_t word, bool is_store,
                          uint32_t offset)
{
    bool before = word >> 24 & 1;
    nb_op_transfer(insn, nb_bits(word, 15, 12));
    nb_op_address(insn, is_store, nb_bits(word, 19, 16),
                  (word >> 23 & 1 ? 1 : -1) * (int32_t)offset, before, !before || (word >> 21 & 1));
}

/* Data processing: cond 00I op S Rn Rd operand */
static void arithmetic(struct nb_instruction *insn, uint32_t word)
{
    uint32_t op = nb_bits(word, 24, 21);
    uint32_t from = nb_bits(word, 19, 16);
    uint32_t to = nb_bits(word, 15, 12);
    bool immediate = word >> 25 & 1;
    uint32_t rotation = 2 * nb_bits(word, 11, 8);
    uint32_t amount = (word & 0xff) >> rotation | (word & 0xff) << ((32 - rotation) % 32);

    if (to == NB_ARM_PC && from == NB_ARM_PC) /* a jump into a branch table or unrolled loop */
        insn->flow = insn->skip_size ? NB_FLOW_SWITCH : NB_FLOW_NEXT;
    else if (immediate && (op == OP_ADD || op == OP_SUB))
        nb_op_set(insn, to, from, (int32_t)(op == OP_ADD ? amount : 0 - amount));
    else if (immediate && op == OP_MOV)
        nb_op_set(insn, to, NB_BASE_ZERO, (int32_t)amount);
    else if (op == OP_MOV && nb_bits(word, 11, 4) == 0)
        nb_op_set(insn, to, word & 15, 0);
    else if (to == NB_ARM_PC)
        insn->flow = NB_FLOW_SWITCH;
    else
        insn->clobbers = 1U << to;
}

static void decode_data(struct nb_instruction *insn, uint32_t word)
{
    bool is_extra = (word & 0x02000090) == 0x00000090; /* multiplies, and loads of other sizes */
    bool has_no_result = (word & 0x01800000) == 0x01000000;
    if ((word & 0x0ffffff0) == 0x012fff10) {
        nb_op_jump_via(insn, word & 15);
    } else if ((word & 0x0ffffff0) == 0x012fff30) {
        insn->flow = NB_FLOW_CALL;
    } else if ((word & 0x0e5010d0) == 0x004000d0) { /* ldrd, strd */
        load_or_store(insn, word, word >> 5 & 1, nb_bits(word, 11, 8) << 4 | (word & 15));
        nb_op_transfer(insn, nb_bits(word, 15, 12) + 1);
    } else if (!is_extra && !has_no_result) {
        arithmetic(insn, word);
    }
}

static void decode_conditional(struct nb_instruction *insn, uint32_t word, uint64_t address)
{
    if ((word & 0x0c000000) == 0)
        decode_data(insn, word);
    else if ((word & 0x0e400000) == 0x04000000)
        load_or_store(insn, word, !(word >> 20 & 1), nb_bits(word, 11, 0));
    else if ((word & 0x0e50f010) == 0x0610f000) /* ldr pc, [Rn, Rm] */
        insn->flow = NB_FLOW_SWITCH;
    else if ((word & 0x0ff000f0) == 0x07f000f0)
        insn->flow = NB_FLOW_STOP;
    else if ((word & 0x0e000000) == 0x08000000)
        nb_decode_multiple(insn, word);
    else if ((word & 0x0f000000) == 0x0a000000)
        nb_op_jump(insn, address + 8, 4 * nb_sign_extend(nb_bits(word, 23, 0), 24), false);
    else if ((word & 0x0f000000) == 0x0b000000)
        nb_op_call(insn, address + 8, 4 * nb_sign_extend(nb_bits(word, 23, 0), 24));
    else if ((word & 0x0e000000) == 0x0c000000)
        nb_decode_coprocessor(insn, word);
    else if ((word & 0x0f000000) == 0x0f000000)
        insn->flow = NB_FLOW_SYSTEM_CALL;
}

/* Returns the size in bytes of a run of instructions that share one condition. */
static uint8_t conditional_run_size(const uint8_t *code)
{
    uint8_t size = 4;
    while (size < NB_DECODE_BYTES && code[size + 3] >> 4 == code[3] >> 4)
        size += 4;
    return size;
}

struct nb_instruction nb_decode_a32(const uint8_t *code, uint64_t address)
{
    uint32_t word = nb_word_at(code);
    struct nb_instruction insn = {
        .size = 4, .skip_size = word >> 28 < ALWAYS ? conditional_run_size(code) : 0};
    if (address % 4 != 0 ||
        !(word | nb_word_at(code + 4) | nb_word_at(code + 8))) /* Go pads with one zero word */
        return (struct nb_instruction){.size = 4, .flow = NB_FLOW_STOP};
    if (word >> 28 <= ALWAYS)
        decode_conditional(&insn, word, address);
    else if (word >> 25 == 0x7d) /* blx */
        nb_op_call(&insn, address + 8,
                   4 * nb_sign_extend(nb_bits(word, 23, 0), 24) + (int32_t)(word >> 23 & 2) + 1);
    insn.is_padding = word == 0xe320f000 || word == 0xe1a00000;
    if ((word & 0x0ffff000) ==
        0x059dd000) /* a load of the old sp ends a loop, and is not to be skipped */
        insn.skip_size = 0;
    nb_decode_finish(&insn, address + 8);
    return insn;
}
