/* Registers and mode detection for 32-bit ARM. The decoders are in arm_a32.c and arm_t32.c. */
#include "unwind/analysis/code_reader.h"
#include "unwind/arch/arm_decode.h"

#include <elf.h>

enum {
    SYS_EXIT = 1,
    SYS_SIGRETURN = 119,
    SYS_RT_SIGRETURN = 173,
    SYS_EXIT_GROUP = 248,
};

/* A 64-bit kernel also puts a 32-bit process's registers in the first 16 slots. */
static void from_perf(const uint64_t *sampled, struct nb_registers *registers)
{
    for (size_t i = 0; i <= NB_ARM_PC; i++)
        registers->value[i] = (uint32_t)sampled[i];
    registers->pc = registers->value[NB_ARM_PC];
    registers->known = 0xffff;
}

/* Gives no usable rule, since compilers agree on no layout for a chain of frame pointers. */
static struct nb_rule frame_pointer_rule(void)
{
    return (struct nb_rule){.cfa.base = NB_BASE_UNSUPPORTED, .guessed = true};
}

static struct nb_instruction decode(const uint8_t *code, uint64_t address)
{
    return (address & 1 ? nb_decode_t32 : nb_decode_a32)(code, address);
}

/* gcc and clang push r4 and up with no gap, r7 aside. Data that resembles a push seldom does. */
static bool is_plausible(uint32_t registers)
{
    uint32_t preserved = nb_bits(registers, 6, 4);
    return (preserved & (preserved + 1)) == 0 || preserved == 5;
}

static bool saves_link(const uint8_t *code, uint64_t address)
{
    uint32_t word = nb_word_at(code);
    if (!(address & 1))
        return address % 4 == 0 &&
               ((word & 0xffff4000) == 0xe92d4000 || (word & 0xfffff000) == 0xe52de000);
    return (code[1] == 0xb5 && is_plausible(code[0])) || (word & 0xe000ffff) == 0x4000e92d ||
           word == 0xed04f84d || word == 0xce04e96d; /* str, and the strd of libgcc's division */
}

/* Scores a word by its top byte: positive for ARM code, negative for Thumb. Most ARM instructions
 * are unconditional, and the conditional ones come in runs, unless they are branches. */
static int vote_for_arm(uint8_t top, uint8_t next_top)
{
    if (top >= 0xe0 && top <= 0xe5)
        return 3;
    if (top >= 0x20 && top < 0xe0 && top >> 4 == next_top >> 4 && top >> 4 != 4 && top >> 4 != 6)
        return 1;
    if (top >= 0x20 && top < 0xe0)
        return (top & 15) == 10 ? -1 : -2;
    if (top == 0xf4 || top == 0xf5) /* NEON's loads and stores, and pld */
        return 1;
    return top == 0xf8 || top == 0xf0 ? -2 : 0;
}

static bool is_floating_point(struct nb_code_reader *reader, uint64_t address)
{
    const uint8_t *code = nb_code_reader_at(reader, address);
    return code && (nb_word_at(code) & 0xfc000e00) == 0xec000a00;
}

static uint64_t infer_mode(struct nb_code_reader *reader, uint64_t address)
{
    /* While the kernel handles the trap for a first use of floating point, the pc may be half-way
     * through a Thumb instruction that has yet to run. That matters for vpush and vpop. */
    const uint8_t *before = nb_code_reader_at(reader, address - 2);
    if (before && (nb_half_at(before) == 0xed2d || nb_half_at(before) == 0xecbd) &&
        (nb_half_at(before + 2) & 0x8e00) == 0x8a00)
        return (address - 2) | 1;
    if (address % 4 != 0)
        return address | 1;
    /* Thumb floating-point code that is read half a word off also looks like this; but then the
     * previous instruction would straddle `address`, so this is ARM code. */
    if (is_floating_point(reader, address - 4) && is_floating_point(reader, address))
        return address;

    const int radius = 12; /* words on either side; the nearest count most */
    int votes = 0;
    for (int i = -radius; i <= radius; i++) {
        int nearness = radius + 1 - NB_MAX(i, -i);
        const uint8_t *code = nb_code_reader_at(reader, address + (uint64_t)(int64_t)(4 * i));
        const bool is_thumb_padding = code && nb_word_at(code) == 0x8000f3af; /* nop.w */
        votes += (is_thumb_padding ? -2
                  : code           ? vote_for_arm(code[3], code[7])
                                   : 0) *
                 nearness * nearness;
    }
    return votes > 0 ? address : address | 1;
}

static const struct nb_isa isa = {
    .alignment = 2,
    .longest_call = 4,
    .max_bytes_before_save = 32,
    .max_early_stack_bytes = 16,
    .syscall_register = NB_ARM_R7,
    .exit_number = SYS_EXIT,
    .exit_group_number = SYS_EXIT_GROUP,
    .sigreturns = {{SYS_SIGRETURN, 32}, {SYS_RT_SIGRETURN, 160}},
    .saved_pc_index = NB_ARM_PC,
    .decode = decode,
    .saves_link = saves_link,
    .infer_mode = infer_mode,
};

const struct nb_arch nb_arch_arm = {
    .machine = EM_ARM,
    .word_size = 4,
    .sp = NB_ARM_SP,
    .pc = NB_ARM_PC,
    .tracked = {NB_ARM_FP, NB_ARM_R7, NB_ARM_R5, NB_ARM_LR},
    .callee_saved = 0x0ff0,
    .has_link = true,
    .thumb_bit = 1,
    .trap_size = 4, /* a floating-point instruction */
    .kernel_helpers = 0xffff0000,
    .goroutine_register = 10,
    .perf_mask = 0xffff,
    .from_perf = from_perf,
    .frame_pointer_rule = frame_pointer_rule,
    .isa = &isa,
};
