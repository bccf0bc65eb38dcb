/* Registers for x86-64, and the rules to guess where there is no unwind data. */
#include "unwind/arch.h"

#include <elf.h>

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

static void from_perf(const uint64_t *sampled, struct nb_registers *registers)
{
    static const uint8_t order[] = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP,
                                    R8,  R9,  R10, R11, R12, R13, R14, R15};
    for (size_t i = 0; i < NB_COUNT(order); i++)
        registers->value[order[i]] = sampled[i];
    registers->pc = registers->value[RIP];
    registers->known = (1U << NB_COUNT(order)) - 1;
}

/* The syscall instruction leaves its return address in rcx. */
static bool in_system_call(const struct nb_registers *registers)
{
    return registers->value[RCX] == registers->pc;
}

/* Returns the rule for a frame whose return address is the word below base + offset. */
static struct nb_rule frame(uint8_t base, int offset, bool rbp_pushed)
{
    return (struct nb_rule){
        .cfa = nb_value_of(base, offset, false),
        .pc = nb_value_of(NB_BASE_CFA, -8, true),
        .tracked = {rbp_pushed ? nb_value_of(NB_BASE_CFA, -16, true) : nb_value_of(RBP, 0, false),
                    nb_value_of(RBX, 0, false), nb_value_of(R12, 0, false)},
        .guessed = true,
        .chained = base == RBP,
    };
}

/* The offsets are those of the kernel's struct ucontext. */
static struct nb_rule signal_frame(void)
{
    return (struct nb_rule){
        .cfa = nb_value_of(RSP, 160, true),
        .pc = nb_value_of(RSP, 168, true),
        .tracked = {nb_value_of(RSP, 120, true), nb_value_of(RSP, 128, true),
                    nb_value_of(RSP, 72, true)},
        .signal = true,
    };
}

/* A '?' in the pattern matches any byte. */
static bool matches(const uint8_t *code, const char *pattern, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (pattern[i] != '?' && code[i] != (uint8_t)pattern[i])
            return false;
    }
    return true;
}

#define MATCHES(code, pattern) matches(code, pattern, sizeof(pattern) - 1)

/* True for instructions that only run with the return address on top of the stack. PLT stubs are
 * included, since lld, mold and static links give them no unwind data. */
static bool has_no_frame(const uint8_t *code)
{
    return MATCHES(code, "\xf3\x0f\x1e\xfa") ||     /* endbr64 */
           MATCHES(code, "\x55") ||                 /* push %rbp */
           MATCHES(code, "\xc3") ||                 /* ret */
           MATCHES(code, "\xff\x25") ||             /* jmp *slot(%rip) */
           MATCHES(code, "\xf2\xff\x25") ||         /* bnd jmp *slot(%rip) */
           MATCHES(code, "\x41\xbb????\xff\x25") || /* mov $index,%r11d; jmp *slot(%rip) */
           MATCHES(code, "\x68????\xe9");           /* push $index; jmp binder */
}

static struct nb_rule guess(const struct nb_code_bytes *code, bool interrupted)
{
    /* mov $SYS_rt_sigreturn,%rax; syscall */
    if (MATCHES(code->after, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"))
        return signal_frame();
    /* test %rax,%rax; jl; jz; ret: glibc's clone, which ends its unwind data before the syscall */
    if (MATCHES(code->after, "\x48\x85\xc0\x7c?\x74?\xc3"))
        return frame(RSP, 8, false);
    if (interrupted && has_no_frame(code->after))
        return frame(RSP, 8, false);
    /* mov %rsp,%rbp */
    if (interrupted && MATCHES(code->after, "\x48\x89\xe5"))
        return frame(RSP, 16, true);
    return frame(RBP, 16, true);
}

/* Returns the length of an indirect call (FF /2), from its ModRM and SIB bytes. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6;
    bool has_sib = mode != 3 && (modrm & 7) == 4;
    bool absolute = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    return 2 + (size_t)has_sib + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

static bool follows_call(const struct nb_code_bytes *code)
{
    const uint8_t *end = code->before + sizeof(code->before);
    for (size_t length = 2; length <= 7; length++) {
        const uint8_t *call = end - length;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 &&
            indirect_call_length(call[1], length > 2 ? call[2] : 0) == length)
            return true;
    }
    return end[-5] == 0xe8;
}

const struct nb_arch nb_arch_x86_64 = {
    .machine = EM_X86_64,
    .word_size = 8,
    .sp = RSP,
    .pc = RIP,
    .tracked = {RBP, RBX, R12},
    .perf_mask = 0xff01ff, /* ax to ip, and r8 to r15 */
    .from_perf = from_perf,
    .in_system_call = in_system_call,
    .guess = guess,
    .follows_call = follows_call,
};
