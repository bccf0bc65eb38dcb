/* Registers and the frame pointer rule for x86-64. The decoder is in x86_64_decode.c. */
#include "unwind/arch.h"
#include "unwind/arch/x86_64_decode.h"

#include <elf.h>

enum {
    SYS_RT_SIGRETURN = 15,
    SYS_EXIT = 60,
    SYS_EXIT_GROUP = 231,
};

/* perf samples these, and then r8 to r15. */
static void from_perf(const uint64_t *sampled, struct nb_registers *registers)
{
    static const uint8_t order[] = {NB_X86_RAX, NB_X86_RBX, NB_X86_RCX, NB_X86_RDX, NB_X86_RSI,
                                    NB_X86_RDI, NB_X86_RBP, NB_X86_RSP, NB_X86_RIP};
    for (size_t i = 0; i <= NB_X86_RIP; i++)
        registers->value[i < NB_COUNT(order) ? order[i] : i - 1] = sampled[i];
    registers->pc = registers->value[NB_X86_RIP];
    registers->known = (2U << NB_X86_RIP) - 1;
}

/* The syscall instruction leaves its return address in rcx. */
static bool in_system_call(const struct nb_registers *registers)
{
    return registers->value[NB_X86_RCX] == registers->pc;
}

static struct nb_rule frame_pointer_rule(void)
{
    struct nb_rule rule = nb_frameless_rule(&nb_arch_x86_64);
    rule.cfa = nb_value_of(NB_X86_RBP, 16, false);
    rule.tracked[0] = nb_value_of(NB_BASE_CFA, -16, true);
    rule.chained = true;
    return rule;
}

/* The order of the kernel's struct sigcontext. */
static const uint8_t saved_indexes[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7};

static const struct nb_isa isa = {
    .alignment = 1,
    .longest_call = 7,
    .syscall_register = NB_X86_RAX,
    .exit_number = SYS_EXIT,
    .exit_group_number = SYS_EXIT_GROUP,
    .decode = nb_decode_x86_64,
    .sigreturns = {{SYS_RT_SIGRETURN, 40}},
    .saved_pc_index = 16,
    .saved_indexes = saved_indexes,
};

const struct nb_arch nb_arch_x86_64 = {
    .machine = EM_X86_64,
    .word_size = 8,
    .sp = NB_X86_RSP,
    .pc = NB_X86_RIP,
    .tracked = {NB_X86_RBP, NB_X86_RBX, NB_X86_R12, NB_X86_R13},
    .callee_saved = 0xf048,
    .trap_size = 1, /* the breakpoint of a uprobe */
    .goroutine_register = NB_X86_R14,
    .perf_mask = 0xff01ff, /* ax to ip, and r8 to r15 */
    .from_perf = from_perf,
    .frame_pointer_rule = frame_pointer_rule,
    .isa = &isa,
    .in_system_call = in_system_call,
};
