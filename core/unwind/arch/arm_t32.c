/* Decodes Thumb (T32) instructions. Comments give encodings high bit first. */
#include "unwind/arch/arm_decode.h"

enum {
    OP_ORR = 2, /* with pc for an operand: mov */
    OP_ADD = 8,
    OP_SUB = 13,
};

static uint8_t size_at(const uint8_t *code)
{
    return code[1] >= 0xe8 ? 4 : 2;
}

/* ---- 16 bits ---- */

/* Returns the size in bytes of an IT block, which is assumed to run whole or not at all. Assembly
 * may end a loop with a block whose "else" loads the old sp. That is not to be skipped, so this
 * returns 0. */
static uint8_t it_block_size(const uint8_t *code)
{
    const int count = 4 - __builtin_ctz(code[0]);
    const unsigned others = (code[0] & 15U) >> (5 - count);
    uint8_t size = 2;
    uint8_t last = 2;
    for (int left = count; left > 0; left--) {
        last = size;
        size += size_at(code + size);
    }
    const bool has_else = others != (code[0] & 0x10 ? (1U << (count - 1)) - 1 : 0);
    const bool loads_sp = (nb_word_at(code + last) & 0xf000fff0) == 0xd000f8d0;
    return has_else && loads_sp ? 0 : size;
}

/* Miscellaneous instructions: 1011 .... .... .... */
static void narrow_other(struct nb_instruction *insn, const uint8_t *code, uint64_t address)
{
    uint32_t half = nb_half_at(code);
    uint32_t extra = half >> 8 & 1;
    if ((half & 0xff00) == 0xb000)
        nb_op_set(insn, NB_ARM_SP, NB_ARM_SP, (half & 0x80 ? -4 : 4) * (int32_t)(half & 0x7f));
    else if ((half & 0xfe00) == 0xb400) /* push, as its wide form */
        nb_decode_multiple(insn, 0xe92d0000 | extra << NB_ARM_LR | (half & 0xff));
    else if ((half & 0xfe00) == 0xbc00) /* pop */
        nb_decode_multiple(insn, 0xe8bd0000 | extra << NB_ARM_PC | (half & 0xff));
    else if ((half & 0xf500) == 0xb100) /* cbz, cbnz */
        nb_op_jump(insn, address + 4, (int32_t)((half >> 9 & 1) << 6 | nb_bits(half, 7, 3) << 1),
                   true);
    else if ((half & 0xff00) == 0xbf00 && (half & 15) != 0)
        insn->skip_size = it_block_size(code);
}

/* add, cmp, mov, bx and blx with high registers: 0100 01op D Rm Rd */
static void narrow_high(struct nb_instruction *insn, uint32_t half, uint64_t address)
{
    uint32_t op = nb_bits(half, 9, 8);
    uint32_t from = nb_bits(half, 6, 3);
    uint32_t to = (half >> 4 & 8) | (half & 7);
    if (op == 0 && to == NB_ARM_PC)
        insn->flow = NB_FLOW_SWITCH;
    else if (op == 0)
        insn->clobbers = 1U << to;
    else if (op == 2)
        nb_op_set(insn, to, from, 0);
    else if (op == 3 && (half & 0x80))
        insn->flow = NB_FLOW_CALL;
    else if (op == 3 && from == NB_ARM_PC) /* bx pc, which continues in ARM code */
        nb_op_jump(insn, address & ~UINT64_C(3), 4, false);
    else if (op == 3)
        nb_op_jump_via(insn, from);
}

static void narrow(struct nb_instruction *insn, const uint8_t *code, uint64_t address)
{
    uint32_t half = nb_half_at(code);
    uint32_t named = nb_bits(half, 10, 8);
    int32_t byte = code[0];
    if (half == 0 || code[1] == 0xde) {
        insn->flow = NB_FLOW_STOP;
    } else if ((half & 0xffc0) == 0) { /* movs */
        nb_op_set(insn, half & 7, half >> 3, 0);
    } else if ((half & 0xfc00) == 0x1c00) {
        nb_op_set(insn, half & 7, nb_bits(half, 5, 3),
                  (half & 0x200 ? -1 : 1) * (int32_t)nb_bits(half, 8, 6));
    } else if ((half & 0xf800) == 0x2000) {
        nb_op_set(insn, named, NB_BASE_ZERO, byte);
    } else if ((half & 0xf000) == 0x3000) {
        nb_op_set(insn, named, named, half & 0x800 ? -byte : byte);
    } else if ((half & 0xfc00) == 0x4400) {
        narrow_high(insn, half, address);
    } else if ((half & 0xf800) == 0x4800 || (half & 0xf000) == 0x9000) {
        nb_op_transfer(insn, named);
        nb_op_address(insn, !(half & 0x800), half < 0x9000 ? NB_ARM_PC : NB_ARM_SP, 4 * byte, true,
                      false);
    } else if ((half & 0xf800) == 0xa800) {
        nb_op_set(insn, named, NB_ARM_SP, 4 * byte);
    } else if ((half & 0xf000) == 0xb000) {
        narrow_other(insn, code, address);
    } else if (code[1] == 0xdf) {
        insn->flow = NB_FLOW_SYSTEM_CALL;
    } else if ((half & 0xf000) == 0xd000) {
        nb_op_jump(insn, address + 4, 2 * nb_sign_extend(code[0], 8), true);
    } else if ((half & 0xf800) == 0xe000) {
        nb_op_jump(insn, address + 4, 2 * nb_sign_extend(nb_bits(half, 10, 0), 11), false);
    }
}

/* ---- 32 bits ---- */

static uint32_t expand_immediate(uint32_t twelve)
{
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    if (twelve < 0x400)
        return (twelve & 0xff) * patterns[twelve >> 8];
    return (0x80 | (twelve & 0x7f)) << (32 - (twelve >> 7));
}

/* Data processing: 1111 0iP op S Rn, 0 imm Rd imm. P means a plain immediate, and other opcodes. */
static void wide_immediate(struct nb_instruction *insn, uint32_t word)
{
    uint32_t from = nb_bits(word, 19, 16);
    uint32_t to = nb_bits(word, 11, 8);
    uint32_t twelve = (word >> 26 & 1) << 11 | nb_bits(word, 14, 12) << 8 | (word & 0xff);
    bool plain = word >> 25 & 1;
    uint32_t op = nb_bits(word, 24, 21);
    uint32_t amount = plain ? twelve : expand_immediate(twelve);
    if (to == NB_ARM_PC) /* a comparison */
        return;
    if (op == (plain ? 0 : OP_ADD))
        nb_op_set(insn, to, from, (int32_t)amount);
    else if (op == (plain ? 5 : OP_SUB))
        nb_op_set(insn, to, from, (int32_t)(0 - amount));
    else if (!plain && op == OP_ORR && from == NB_ARM_PC)
        nb_op_set(insn, to, NB_BASE_ZERO, (int32_t)amount);
    else
        insn->clobbers = 1U << to;
}

/* Branches: 1111 0S.. .... ...., 1LJ. J... .... .... */
static void wide_branch(struct nb_instruction *insn, uint32_t word, uint64_t address)
{
    uint32_t sign = word >> 26 & 1;
    uint32_t j1 = word >> 13 & 1;
    uint32_t j2 = word >> 11 & 1;
    uint32_t low = nb_bits(word, 10, 0);
    uint32_t top = sign << 2 | (uint32_t)(j1 == sign) << 1 | (j2 == sign);
    int32_t far = 2 * nb_sign_extend(top << 21 | nb_bits(word, 25, 16) << 11 | low, 24);
    if (word & 0x4000) { /* bl, or blx, which calls ARM code */
        nb_op_call(insn, word & 0x1000 ? address + 4 : (address + 4) & ~UINT64_C(3), far);
    } else if (word & 0x1000) {
        nb_op_jump(insn, address + 4, far, false);
    } else if (nb_bits(word, 25, 23) != 7) {
        uint32_t high = sign << 2 | j2 << 1 | j1;
        nb_op_jump(insn, address + 4,
                   2 * nb_sign_extend(high << 17 | nb_bits(word, 21, 16) << 11 | low, 20), true);
    } else if ((word & 0xfff0f000) == 0xf7f0a000) {
        insn->flow = NB_FLOW_STOP;
    }
}

/* ldr, str: 1111 1000 F10L Rn, Rt, then a 12-bit offset (with F or pc), or 1PUW and 8 bits */
static void wide_single(struct nb_instruction *insn, uint32_t word)
{
    uint32_t base = nb_bits(word, 19, 16);
    bool is_store = !(word >> 20 & 1);
    bool far = word >> 23 & 1;
    if (far || base == NB_ARM_PC) {
        nb_op_transfer(insn, nb_bits(word, 15, 12));
        nb_op_address(insn, is_store, base, (far ? 1 : -1) * (int32_t)nb_bits(word, 11, 0), true,
                      false);
    } else if (word & 0x800) {
        nb_op_transfer(insn, nb_bits(word, 15, 12));
        nb_op_address(insn, is_store, base, (word & 0x200 ? 1 : -1) * (int32_t)(word & 0xff),
                      word & 0x400, word & 0x100);
    } else if (nb_bits(word, 15, 12) == NB_ARM_PC) {
        insn->flow = NB_FLOW_SWITCH;
    }
}

/* ldrd and strd: 1110 100P U1WL Rn, Rt Rt2 words */
static void wide_pair(struct nb_instruction *insn, uint32_t word)
{
    nb_op_transfer(insn, nb_bits(word, 15, 12));
    nb_op_transfer(insn, nb_bits(word, 11, 8));
    nb_op_address(insn, !(word >> 20 & 1), nb_bits(word, 19, 16),
                  (word >> 23 & 1 ? 4 : -4) * (int32_t)(word & 0xff), word >> 24 & 1,
                  word >> 21 & 1);
}

static void wide(struct nb_instruction *insn, uint32_t word, uint64_t address)
{
    if ((word & 0xfe400000) == 0xe8000000)
        nb_decode_multiple(insn, word);
    else if ((word & 0xfff0ffe0) == 0xe8d0f000) /* tbb, tbh */
        insn->flow = NB_FLOW_SWITCH;
    else if ((word & 0xfe400000) == 0xe8400000 && (word & 0x01200000))
        wide_pair(insn, word);
    else if ((word & 0xfffff0f0) == 0xea4f0000) /* mov */
        nb_op_set(insn, nb_bits(word, 11, 8), word & 15, 0);
    else if ((word & 0xfe000000) == 0xea000000)
        insn->clobbers = 1U << nb_bits(word, 11, 8);
    else if ((word & 0xfe000000) == 0xec000000)
        nb_decode_coprocessor(insn, word);
    else if ((word & 0xf8008000) == 0xf0000000)
        wide_immediate(insn, word);
    else if ((word & 0xf8008000) == 0xf0008000)
        wide_branch(insn, word, address);
    else if ((word & 0xff600000) == 0xf8400000)
        wide_single(insn, word);
    else if (word >=
             0xfffc0000) /* the top of a small negative number, or a rare NEON instruction */
        *insn = (struct nb_instruction){4, .may_be_data = insn->may_be_data, .may_go_on = true,
                                        .flow = NB_FLOW_STOP};
}

/* True if the word looks like a literal: most are addresses or distances of under 4 MiB. */
static bool is_small_number(const uint8_t *code)
{
    return (nb_half_at(code + 2) + 0x40) % 0x10000 < 0x80;
}

struct nb_instruction nb_decode_t32(const uint8_t *code, uint64_t address)
{
    struct nb_instruction insn = {.size = size_at(code)};
    insn.is_padding =
        nb_half_at(code) == 0xbf00 || nb_half_at(code) == 0x46c0 || nb_word_at(code) == 0x8000f3af;
    insn.may_be_data = address & 2 ? code[1] >= 0xfc : insn.size == 2 && is_small_number(code);
    if (insn.may_be_data && insn.size == 2 && is_small_number(code + 4))
        insn.flow = NB_FLOW_STOP;
    else if (insn.size == 2)
        narrow(&insn, code, address);
    else
        wide(&insn, nb_half_at(code) << 16 | nb_half_at(code + 2), address);
    nb_decode_finish(&insn, (address + 4) & ~UINT64_C(3));
    return insn;
}
