/* Registers, the frame pointer rule and the instruction decoder for aarch64. */
#include "unwind/arch.h"

#include <elf.h>
#include <sys/prctl.h>

enum {
    X8 = 8,
    X16 = 16, /* and x17: for linkers' stubs, and tail calls */
    X19 = 19,
    X20,
    X28 = 28,
    FP,
    LR,
    SP, /* in most instructions this number means the zero register */
    PC,
};

enum {
    SYS_EXIT = 93,
    SYS_EXIT_GROUP = 94,
    SYS_RT_SIGRETURN = 139,
};

static void from_perf(const uint64_t *sampled, struct nb_registers *registers)
{
    for (size_t i = 0; i <= SP; i++)
        registers->value[i] = sampled[i];
    registers->pc = sampled[PC];
    registers->known = UINT32_MAX;
}

/* In units of 8 bytes. A process has the same length as this one, unless it asks for another. */
static uint64_t vector_length(void)
{
    return (uint64_t)(NB_MAX(prctl(PR_SVE_GET_VL), 0) & PR_SVE_VL_LEN_MASK) / 8;
}

static struct nb_rule frame_pointer_rule(void)
{
    return (struct nb_rule){
        .cfa = nb_value_of(FP, 16, false), /* a lower bound */
        .pc = nb_value_of(FP, 8, true),
        .tracked = {nb_value_of(FP, 0, true),
                    {.base = NB_BASE_UNDEFINED},
                    {.base = NB_BASE_UNDEFINED}},
        .guessed = true,
        .chained = true,
    };
}

/* ---- Decoding ---- */

static uint32_t or_zero(uint32_t number)
{
    return number == SP ? NB_BASE_ZERO : number;
}

static void clobber(struct nb_instruction *insn, uint32_t number)
{
    insn->clobbers |= number == SP ? 0 : 1U << number;
}

static void decode_branch(struct nb_instruction *insn, uint32_t word, uint64_t address)
{
    uint32_t via = nb_bits(word, 9, 5);
    insn->is_padding = word == 0xd503201f;
    if ((word & 0xfc000000) == 0x94000000)
        nb_op_call(insn, address, 4 * nb_sign_extend(nb_bits(word, 25, 0), 26));
    else if ((word & 0xfeff0000) == 0xd63f0000)
        insn->flow = NB_FLOW_CALL;
    else if ((word & 0xfc000000) == 0x14000000)
        nb_op_jump(insn, address, 4 * nb_sign_extend(nb_bits(word, 25, 0), 26), false);
    else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
        nb_op_jump(insn, address, 4 * nb_sign_extend(nb_bits(word, 23, 5), 19), true);
    else if ((word & 0x7e000000) == 0x36000000)
        nb_op_jump(insn, address, 4 * nb_sign_extend(nb_bits(word, 18, 5), 14), true);
    else if ((word & 0xfeff0000) == 0xd61f0000 && (via == X16 || via == X16 + 1))
        insn->flow = NB_FLOW_STUB;
    else if ((word & 0xfebf0000) == 0xd61f0000) /* br and ret; retaa names no register */
        nb_op_jump_via(insn, via == SP ? LR : via);
    else if ((word & 0xff000000) == 0xd4000000)
        insn->flow = (word & 0xffe0001f) == 0xd4000001 ? NB_FLOW_SYSTEM_CALL : NB_FLOW_STOP;
}

/* Decodes loads and stores, even of floating-point registers, since those can move sp too. */
static void decode_memory(struct nb_instruction *insn, uint32_t word)
{
    bool is_vector = word >> 26 & 1;
    bool is_store = !(word >> 22 & 1);
    uint32_t size = word >> 30;
    uint32_t base = nb_bits(word, 9, 5);
    bool is_pair = (word & 0x3a000000) == 0x28000000;
    bool has_long_offset = (word & 0x3b000000) == 0x39000000;
    bool has_short_offset = (word & 0x3b200000) == 0x38000000;

    if (is_pair) {
        int32_t unit = 4 << (is_vector ? size : size >> 1);
        uint32_t mode = nb_bits(word, 24, 23);
        nb_op_address(insn, is_store, base, unit * nb_sign_extend(nb_bits(word, 21, 15), 7),
                      mode != 1, mode & 1);
    } else if (has_long_offset) {
        nb_op_address(insn, is_store, base, 8 * (int32_t)nb_bits(word, 21, 10), true, false);
    } else if (has_short_offset) {
        uint32_t mode = nb_bits(word, 11, 10);
        nb_op_address(insn, is_store, base, nb_sign_extend(nb_bits(word, 20, 12), 9), mode != 1,
                      mode & 1);
    }

    bool of_words = is_pair
                        ? size == 2
                        : (has_long_offset || has_short_offset) && size == 3 && !(word >> 23 & 1);
    if (!is_vector && of_words)
        nb_op_transfer(insn, or_zero(word & 31));
    else if (!is_vector && !is_store)
        clobber(insn, word & 31);
    if (!is_vector && of_words && is_pair)
        nb_op_transfer(insn, or_zero(nb_bits(word, 14, 10)));
}

static void decode_arithmetic(struct nb_instruction *insn, uint32_t word)
{
    uint32_t to = word & 31;
    uint32_t from = nb_bits(word, 9, 5);
    uint32_t other = or_zero(nb_bits(word, 20, 16));
    bool subtracts = word >> 30 & 1;
    int32_t amount = (int32_t)nb_bits(word, 21, 10) << (word >> 22 & 1 ? 12 : 0);
    if ((word & 0xbf800000) == 0x91000000)
        nb_op_set(insn, to, from, subtracts ? -amount : amount);
    else if ((word & 0xbfe0fc00) == 0x8b206000) /* the form that can name sp */
        nb_op_add(insn, to, from, other, subtracts);
    else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        nb_op_set(insn, or_zero(to), other, 0);
    else if ((word & 0x7fe00000) == 0x52800000) /* movz */
        nb_op_set(insn, or_zero(to), NB_BASE_ZERO, (int32_t)nb_bits(word, 20, 5));
    else if ((word & 0xff800000) == 0x92000000) /* and, which can realign sp */
        insn->clobbers = 1U << to;
    else
        clobber(insn, to);
}

/* sub x20, sp, #size; stp x29, x30, [x20, #-8]; mov sp, x20 */
static bool is_large_go_prologue(const uint8_t *code)
{
    return (nb_word_at(code) & 0xffc003ff) == 0xd10003f4 && nb_word_at(code + 4) == 0xa93ffa9d;
}

static void decode_go_prologue(struct nb_instruction *insn, uint32_t word)
{
    insn->size = 12;
    nb_op_transfer(insn, LR);
    nb_op_address(insn, true, SP, -(int32_t)nb_bits(word, 21, 10), true, true);
}

static struct nb_instruction decode(const uint8_t *code, uint64_t address)
{
    struct nb_instruction insn = {.size = 4};
    uint32_t word = nb_word_at(code);
    if (address % 4 != 0 || word >> 16 == 0)
        insn.flow = NB_FLOW_STOP;
    else if (is_large_go_prologue(code))
        decode_go_prologue(&insn, word);
    else if ((word & 0x1c000000) == 0x14000000)
        decode_branch(&insn, word, address);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(&insn, word);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        decode_arithmetic(&insn, word);
    return insn;
}

static bool saves_link(const uint8_t *code, uint64_t address)
{
    (void)address;
    uint32_t word = nb_word_at(code);
    bool is_pair = (word & 0xff4003e0) == 0xa90003e0;
    bool is_single = (word & 0xfec003e0) == 0xf80003e0;
    return is_large_go_prologue(code) || ((is_pair || is_single) && (word & 31) == LR) ||
           (is_pair && nb_bits(word, 14, 10) == LR);
}

static const struct nb_isa isa = {
    .alignment = 4,
    .longest_call = 4,
    .max_bytes_before_save = 160,
    .max_early_stack_bytes = INT32_MAX,
    .syscall_register = X8,
    .exit_number = SYS_EXIT,
    .exit_group_number = SYS_EXIT_GROUP,
    .sigreturns = {{SYS_RT_SIGRETURN, 312}},
    .saved_pc_index = PC,
    .fp_gives_no_cfa = true,
    .decode = decode,
    .saves_link = saves_link,
};

const struct nb_arch nb_arch_aarch64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .sp = SP,
    .pc = PC,
    .tracked = {FP, X19, X20, LR},
    .callee_saved = 0x3ff80000,
    .has_link = true,
    .goroutine_register = X28,
    .vector_register = 46, /* VG */
    .vector_length = vector_length,
    .perf_mask = (UINT64_C(2) << PC) - 1,
    .from_perf = from_perf,
    .compat = &nb_arch_arm,
    .frame_pointer_rule = frame_pointer_rule,
    .isa = &isa,
};
