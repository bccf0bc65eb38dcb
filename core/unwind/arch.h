/* What the unwinder must know about an architecture. Each has one small file. */
#pragma once

#include "unwind/instruction.h"

struct nb_registers {
    uint64_t pc;
    uint64_t value[NB_REGISTER_COUNT];
    uint32_t known; /* a bit for each of `value` */
};

#define NB_CODE_CONTEXT_BYTES 16

/* The machine code on either side of a pc. Bytes that could not be read are zero. */
struct nb_code {
    uint8_t before[NB_CODE_CONTEXT_BYTES];
    uint8_t after[NB_CODE_CONTEXT_BYTES];
};

/* Where a call leaves its return address in a register, that is the last of the tracked. */
#define NB_TRACKED_LINK (NB_TRACKED_COUNT - 1)

struct nb_code_reader;

/* An instruction set that is regular enough to be analysed. In an address, the low bit means
 * Thumb code. */
struct nb_isa {
    uint8_t alignment;
    uint8_t max_bytes_before_save; /* bytes that a prologue can run for before it saves the link
                                      register */
    int32_t max_early_stack_bytes; /* and that one instruction of those can take from the stack */
    uint8_t syscall_register;      /* the register that holds the call's number */
    uint8_t exit_number, exit_group_number; /* the numbers that end a thread, and a process */
    bool loose_record; /* the frame pointer does not tell where its frame ends */

    /* Each may look at NB_DECODE_BYTES bytes. */
    struct nb_instruction (*decode)(const uint8_t *code, uint64_t address);
    bool (*saves_link)(const uint8_t *code, uint64_t address); /* as a prologue does */

    /* The system calls that return from a signal handler. */
    struct {
        uint16_t number; /* 0 in an unused entry */
        uint16_t offset; /* of the saved registers in the kernel's struct sigframe or rt_sigframe */
    } sigreturns[2];
    uint8_t saved_pc_index; /* among those registers */

    /* Adds the Thumb bit, which perf does not sample. May be NULL. */
    uint64_t (*infer_mode)(struct nb_code_reader *reader, uint64_t address);
};

struct nb_arch {
    uint16_t machine; /* as in an ELF header */
    uint8_t word_size;
    uint8_t sp;
    uint8_t pc;                        /* NB_REGISTER_COUNT if it is not a register */
    uint8_t tracked[NB_TRACKED_COUNT]; /* the frame pointer first */

    /* Which registers perf is to sample, and how to read them. */
    uint64_t perf_mask;
    void (*from_perf)(const uint64_t *sampled, struct nb_registers *registers);

    /* That of its 32-bit processes, if they can be unwound. */
    const struct nb_arch *compat;

    /* The last resort for a rule. `interrupted` unless the pc is a return address. */
    struct nb_rule (*guess)(const struct nb_code *code, bool interrupted);

    const struct nb_isa *isa;

    /* Only without an `isa`: whether a thread that is in the kernel got there by a system call,
     * and whether the instruction before the pc is a call. */
    bool (*in_system_call)(const struct nb_registers *registers);
    bool (*follows_call)(const struct nb_code *code);
};

extern const struct nb_arch nb_arch_x86_64, nb_arch_aarch64, nb_arch_arm, nb_arch_riscv64;

/* The names are OpenTelemetry's, where it has one. */
#if defined(__x86_64__)
#define NB_ARCH_NATIVE nb_arch_x86_64
#define NB_ARCH_NAME "amd64"
#elif defined(__aarch64__)
#define NB_ARCH_NATIVE nb_arch_aarch64
#define NB_ARCH_NAME "arm64"
#elif defined(__arm__)
#define NB_ARCH_NATIVE nb_arch_arm
#define NB_ARCH_NAME "arm32"
#elif defined(__riscv) && __riscv_xlen == 64
#define NB_ARCH_NATIVE nb_arch_riscv64
#define NB_ARCH_NAME "riscv64"
#else
#error "nanobee has no unwinder for this architecture"
#endif

/* The bits of a return address in which this machine keeps a pointer authentication code. */
static inline uint64_t nb_arch_signature_bits(void)
{
#ifdef __aarch64__
    const uint64_t highest_user_address = (UINT64_C(1) << 55) - 1;
    register uint64_t link __asm__("x30") = highest_user_address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which does nothing on a CPU without the feature */
    return ~link;
#else
    return 0;
#endif
}
