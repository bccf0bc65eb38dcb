/* What the unwinder must know about an architecture. Each has a constant table in arch/. */
#pragma once

#include "unwind/instruction.h"

struct nb_registers {
    uint64_t pc;
    uint64_t value[NB_REGISTER_COUNT];
    uint32_t known; /* a bit for each element of `value` that is valid */
};

/* The link register's index in `tracked`, where a call leaves its return address in a register. */
#define NB_TRACKED_LINK (NB_TRACKED_COUNT - 1)

struct nb_code_reader;

/* What the analysis of machine code must know about an instruction set. */
struct nb_isa {
    uint8_t alignment;                      /* of instructions, in bytes */
    uint8_t longest_call;                   /* in bytes, without prefixes */
    uint8_t syscall_register;               /* holds the system call's number */
    uint8_t exit_number, exit_group_number; /* the system calls that end a thread, a process */
    bool fp_gives_no_cfa; /* the frame pointer does not tell where its frame ends */

    /* Reads up to NB_DECODE_BYTES bytes at `code`. */
    struct nb_instruction (*decode)(const uint8_t *code, uint64_t address);

    /* These three are only for an architecture with a link register. */
    bool (*saves_link)(const uint8_t *code, uint64_t address); /* as a prologue does */
    uint8_t max_bytes_before_save; /* of prologue, before the link register is saved */
    int32_t max_early_stack_bytes; /* that one instruction in that part may take off sp */

    /* The system calls that return from a signal handler. */
    struct {
        uint16_t number; /* 0 in an unused entry */
        uint16_t offset; /* of the saved registers in the kernel's struct sigframe or rt_sigframe */
    } sigreturns[2];
    uint8_t saved_pc_index;       /* the pc's position among the saved registers */
    const uint8_t *saved_indexes; /* those of the others, by number; NULL if they are in order */

    /* Returns `address` with its Thumb bit, which perf does not sample. May be NULL. */
    uint64_t (*infer_mode)(struct nb_code_reader *reader, uint64_t address);
};

struct nb_arch {
    uint16_t machine; /* as in an ELF header */
    uint8_t word_size;
    uint8_t sp;
    uint8_t pc;                        /* NB_REGISTER_COUNT if it is not a register */
    uint8_t tracked[NB_TRACKED_COUNT]; /* the frame pointer first */
    uint32_t callee_saved;             /* a bit for each register that a call must preserve */
    bool has_link;                     /* otherwise a call pushes its return address */
    uint8_t thumb_bit;                 /* 1 if an address's low bit marks Thumb code; or 0 */
    uint8_t goroutine_register;        /* where Go keeps its current struct g */

    /* In a trap, the saved pc may be this many bytes past an instruction that has yet to run. */
    uint8_t trap_size;
    uint32_t kernel_helpers; /* the address of a page of the kernel's frameless functions; or 0 */

    /* The DWARF register that holds the length of vectors, and its value on this CPU; or NULL. */
    uint16_t vector_register;
    uint64_t (*vector_length)(void);

    /* Which registers perf is to sample, and how to read them. */
    uint64_t perf_mask;
    void (*from_perf)(const uint64_t *sampled, struct nb_registers *registers);

    /* The architecture of this one's 32-bit processes; NULL if they cannot be unwound. */
    const struct nb_arch *compat;

    struct nb_rule (*frame_pointer_rule)(void);
    const struct nb_isa *isa;

    /* Whether a thread that is in the kernel got there by a system call. May be NULL. */
    bool (*in_system_call)(const struct nb_registers *registers);
};

/* Returns the rule for a function that has not touched the stack. */
static inline struct nb_rule nb_frameless_rule(const struct nb_arch *arch)
{
    struct nb_rule rule = {
        .cfa = nb_value_of(arch->sp, arch->has_link ? 0 : arch->word_size, false), .guessed = true};
    for (size_t i = 0; i < NB_TRACKED_COUNT; i++)
        rule.tracked[i] = nb_value_of(arch->tracked[i], 0, false);
    rule.pc = arch->has_link ? rule.tracked[NB_TRACKED_LINK]
                             : nb_value_of(NB_BASE_CFA, -arch->word_size, true);
    return rule;
}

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
