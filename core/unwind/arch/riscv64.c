/* Registers, the frame pointer rule and the instruction decoder for riscv64. */
#include "unwind/arch.h"

#include <elf.h>
#include <sys/auxv.h>

enum {
    ZERO,
    RA,
    SP,
    T1 = 6, /* for linkers' stubs, and tail calls */
    S0 = 8, /* the frame pointer */
    S1,
    A7 = 17,
    S2,
    S11 = 27,
};

enum {
    SYS_EXIT = 93,
    SYS_EXIT_GROUP = 94,
    SYS_RT_SIGRETURN = 139,
};

/* perf and the signal frame both keep the pc in the slot of x0. */
static void from_perf(const uint64_t *sampled, struct nb_registers *registers)
{
    for (size_t i = RA; i < NB_REGISTER_COUNT; i++)
        registers->value[i] = sampled[i];
    registers->pc = sampled[0];
    registers->known = UINT32_MAX;
}

/* In bytes. */
static uint64_t vector_length(void)
{
    uint64_t length = 0;
#ifdef __riscv
    if (getauxval(AT_HWCAP) >> ('V' - 'A') & 1)
        __asm__ volatile("csrr %0, 0xc22" : "=r"(length));
#endif
    return length;
}

static struct nb_rule frame_pointer_rule(void)
{
    return (struct nb_rule){
        .cfa = nb_value_of(S0, 0, false),
        .pc = nb_value_of(NB_BASE_CFA, -8, true),
        .tracked = {nb_value_of(NB_BASE_CFA, -16, true),
                    {.base = NB_BASE_UNDEFINED},
                    {.base = NB_BASE_UNDEFINED}},
        .guessed = true,
        .chained = true,
    };
}

/* ---- Decoding ---- */

static uint32_t or_zero(uint32_t number)
{
    return number == ZERO ? NB_BASE_ZERO : number;
}

/* Assembles an immediate whose bits are scattered. `places` has a character for each
 * instruction bit from `top` down: that bit's position in the immediate as a base-32 digit, or
 * '.' to skip it. */
static uint32_t gather(uint32_t word, unsigned top, const char *places)
{
    uint32_t value = 0;
    for (; *places; places++, top--) {
        if (*places != '.')
            value |= (word >> top & 1) << (*places <= '9' ? *places - '0' : *places - 'a' + 10);
    }
    return value;
}

static void move_word(struct nb_instruction *insn, bool is_store, uint32_t number, uint32_t base,
                      int32_t offset)
{
    nb_op_transfer(insn, or_zero(number));
    nb_op_address(insn, is_store, base, offset, true, false);
}

static void jump_via(struct nb_instruction *insn, uint32_t link, uint32_t number)
{
    if (link == RA)
        insn->flow = NB_FLOW_CALL;
    else if (link == T1 || number == T1)
        insn->flow = NB_FLOW_STUB;
    else
        nb_op_jump_via(insn, number);
}

/* 100B Rd Rs 10: jr, mv, and with B, ebreak, jalr, add */
static void narrow_registers(struct nb_instruction *insn, uint32_t half)
{
    uint32_t first = nb_bits(half, 11, 7);
    uint32_t second = nb_bits(half, 6, 2);
    bool other_kind = half >> 12 & 1;
    if (second != ZERO)
        nb_op_add(insn, first, other_kind ? first : second, other_kind ? second : NB_BASE_ZERO,
                  false);
    else if (first != ZERO)
        jump_via(insn, other_kind ? RA : ZERO, first);
    else
        insn->flow = NB_FLOW_STOP;
}

static void narrow(struct nb_instruction *insn, uint32_t half, uint64_t address)
{
    uint32_t to = nb_bits(half, 11, 7);
    int32_t small = nb_sign_extend(gather(half, 12, "5.....43210"), 6);
    switch ((half & 3) << 4 | half >> 13) { /* quadrant, function */
    case 0x00:
        nb_op_set(insn, S0 + nb_bits(half, 4, 2), SP, (int32_t)gather(half, 12, "54987623"));
        insn->flow = half == 0 ? NB_FLOW_STOP : NB_FLOW_NEXT;
        break;
    case 0x10:
    case 0x12: /* addi, li */
        nb_op_set(insn, or_zero(to), half >> 14 ? NB_BASE_ZERO : to, small);
        break;
    case 0x13: /* addi16sp, lui */
        nb_op_set(insn, to, to == SP ? SP : NB_BASE_ZERO,
                  to == SP ? nb_sign_extend(gather(half, 12, "9.....46875"), 10) : small * 4096);
        break;
    case 0x15:
        nb_op_jump(insn, address, nb_sign_extend(gather(half, 12, "b498a673215"), 12), false);
        break;
    case 0x16:
    case 0x17:
        nb_op_jump(insn, address, nb_sign_extend(gather(half, 12, "843...76215"), 9), true);
        break;
    case 0x23:
        move_word(insn, false, to, SP, (int32_t)gather(half, 12, "5.....43876"));
        break;
    case 0x24:
        narrow_registers(insn, half);
        break;
    case 0x27:
        move_word(insn, true, nb_bits(half, 6, 2), SP, (int32_t)gather(half, 12, "543876"));
        break;
    case 0x02:
    case 0x03:
        insn->clobbers = 1U << (S0 + nb_bits(half, 4, 2));
        break;
    case 0x14:
        insn->clobbers = 1U << (S0 + (to & 7));
        break;
    case 0x11:
    case 0x20:
    case 0x22:
        insn->clobbers = 1U << to;
        break;
    default:
        break;
    }
}

static void wide(struct nb_instruction *insn, uint32_t word, uint64_t address)
{
    uint32_t opcode = word & 0x7f;
    uint32_t to = nb_bits(word, 11, 7);
    uint32_t from = nb_bits(word, 19, 15);
    uint32_t other = nb_bits(word, 24, 20);
    int32_t immediate = nb_sign_extend(word >> 20, 12);
    if ((word & 0x707f) == 0x0013) /* addi */
        nb_op_set(insn, or_zero(to), or_zero(from), immediate);
    else if (opcode == 0x37) /* lui */
        nb_op_set(insn, or_zero(to), NB_BASE_ZERO, (int32_t)(word & 0xfffff000));
    else if ((word & 0xbe00707f) == 0x0033) /* add, sub */
        nb_op_add(insn, or_zero(to), or_zero(from), or_zero(other), word >> 30);
    else if ((word & 0x707f) == 0x3003)
        move_word(insn, false, to, from, immediate);
    else if ((word & 0x707f) == 0x3023)
        move_word(insn, true, other, from, nb_sign_extend((word >> 25) << 5 | to, 12));
    else if (opcode == 0x63)
        nb_op_jump(insn, address, nb_sign_extend(gather(word, 31, "ca98765.............4321b"), 13),
                   true);
    else if (opcode == 0x6f && to == ZERO)
        nb_op_jump(insn, address, nb_sign_extend(gather(word, 31, "ka987654321bjihgfedc"), 21),
                   false);
    else if (opcode == 0x6f && to == RA)
        nb_op_call(insn, address, nb_sign_extend(gather(word, 31, "ka987654321bjihgfedc"), 21));
    else if (opcode == 0x6f)
        insn->flow = NB_FLOW_STOP;
    else if (opcode == 0x67)
        jump_via(insn, to, from);
    else if ((word & ~0x100000U) == 0x73)
        insn->flow = word == 0x73 ? NB_FLOW_SYSTEM_CALL : NB_FLOW_STOP;
    else if (opcode == 0x03 || (opcode & 0x50) == 0x10) /* other loads and integer arithmetic */
        insn->clobbers = 1U << to;
}

static struct nb_instruction decode(const uint8_t *code, uint64_t address)
{
    struct nb_instruction insn = {.size = (code[0] & 3) == 3 ? 4 : 2};
    insn.is_padding = nb_half_at(code) == 1 || nb_word_at(code) == 0x13;
    if (insn.size == 2)
        narrow(&insn, nb_half_at(code), address);
    else
        wide(&insn, nb_word_at(code), address);
    return insn;
}

/* sd ra, N(sp), in either size */
static bool saves_link(const uint8_t *code, uint64_t address)
{
    (void)address;
    return (nb_half_at(code) & 0xe07f) == 0xe006 || (nb_word_at(code) & 0x01fff07f) == 0x00113023;
}

static const struct nb_isa isa = {
    .alignment = 2,
    .longest_call = 4,
    .max_bytes_before_save = 160,
    .max_early_stack_bytes = INT32_MAX,
    .syscall_register = A7,
    .exit_number = SYS_EXIT,
    .exit_group_number = SYS_EXIT_GROUP,
    .sigreturns = {{SYS_RT_SIGRETURN, 304}},
    .saved_pc_index = ZERO,
    .decode = decode,
    .saves_link = saves_link,
};

const struct nb_arch nb_arch_riscv64 = {
    .machine = EM_RISCV,
    .word_size = 8,
    .sp = SP,
    .pc = NB_REGISTER_COUNT,
    .tracked = {S0, S1, S2, RA},
    .callee_saved = 0x0ffc0300,
    .has_link = true,
    .goroutine_register = S11,
    .vector_register = 4096 + 0xc22, /* vlenb */
    .vector_length = vector_length,
    .perf_mask = UINT32_MAX,
    .from_perf = from_perf,
    .frame_pointer_rule = frame_pointer_rule,
    .isa = &isa,
};
