/* What the unwinder must know about an architecture. Each has a constant table in arch/. */
#pragma once

#include "unwind/instruction.h"

struct nb_registers {
    uint64_t pc;
    uint64_t value[NB_REGISTER_COUNT];
    uint32_t known; /* a bit for each element of `value` that is valid */
};

#define NB_CODE_CONTEXT_BYTES 16

/* The machine code on either side of a pc. Bytes that could not be read are zero. */
struct nb_code_bytes {
    uint8_t before[NB_CODE_CONTEXT_BYTES];
    uint8_t after[NB_CODE_CONTEXT_BYTES];
};

/* The link register's index in `tracked`, where a call leaves its return address in a register. */
#define NB_TRACKED_LINK (NB_TRACKED_COUNT - 1)

struct nb_code_reader;

/* An instruction set that is regular enough to be analysed, which x86-64's is not. The low bit of
 * an address marks Thumb code. */
struct nb_isa {
    uint8_t alignment;                      /* of instructions, in bytes */
    uint8_t max_bytes_before_save;          /* of prologue, before the link register is saved */
    int32_t max_early_stack_bytes;          /* that one instruction in that part may take off sp */
    uint8_t syscall_register;               /* holds the system call's number */
    uint8_t exit_number, exit_group_number; /* the system calls that end a thread, a process */
    bool fp_gives_no_cfa; /* the frame pointer does not tell where its frame ends */

    /* Each of these two functions may read NB_DECODE_BYTES bytes at `code`. */
    struct nb_instruction (*decode)(const uint8_t *code, uint64_t address);
    bool (*saves_link)(const uint8_t *code, uint64_t address); /* as a prologue does */

    /* The system calls that return from a signal handler. */
    struct {
        uint16_t number; /* 0 in an unused entry */
        uint16_t offset; /* of the saved registers in the kernel's struct sigframe or rt_sigframe */
    } sigreturns[2];
    uint8_t saved_pc_index; /* the pc's position among the saved registers */

    /* Returns `address` with its Thumb bit, which perf does not sample. May be NULL. */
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

    /* The architecture of this one's 32-bit processes; NULL if they cannot be unwound. */
    const struct nb_arch *compat;

    /* Guesses a rule when no other source has one. `interrupted` is false for a return address. */
    struct nb_rule (*guess)(const struct nb_code_bytes *code, bool interrupted);

    const struct nb_isa *isa; /* NULL if the machine code is not analysed */

    /* Only without an `isa`: whether a thread that is in the kernel got there by a system call,
     * and whether the instruction before the pc is a call. */
    bool (*in_system_call)(const struct nb_registers *registers);
    bool (*follows_call)(const struct nb_code_bytes *code);
};

extern const struct nb_arch nb_arch_x86_64, nb_arch_aarch64, nb_arch_arm, nb_arch_riscv64;

/* NB_ARCH_NAME is OpenTelemetry's name for the architecture, where it has one. */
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

/* Returns the bits of a return address in which this CPU keeps a pointer authentication code. */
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
