/* What the unwinder must know about an architecture. Each has one small file. */
#pragma once

#include "unwind/rule.h"

struct nb_registers {
    uint64_t pc;
    uint64_t value[NB_REGISTER_COUNT];
    uint32_t known; /* a bit for each of `value` */
};

#define NB_CODE_REACH 16

/* The machine code on either side of a pc. Bytes that could not be read are zero. */
struct nb_code {
    uint8_t before[NB_CODE_REACH];
    uint8_t after[NB_CODE_REACH];
};

struct nb_arch {
    uint16_t machine; /* as in an ELF header */
    uint8_t word_size;
    uint8_t sp;
    uint8_t pc;
    uint8_t tracked[NB_TRACKED_COUNT]; /* the frame pointer first */

    /* Which registers perf is to sample, and how to read them. */
    uint64_t perf_mask;
    void (*from_perf)(const uint64_t *sampled, struct nb_registers *registers);

    /* Of a thread that is in the kernel: whether it got there by a system call. */
    bool (*in_system_call)(const struct nb_registers *registers);

    /* A rule for code that has no unwind data. `interrupted` unless the pc is a return address. */
    struct nb_rule (*guess)(const struct nb_code *code, bool interrupted);

    /* Whether the instruction before the pc is a call. */
    bool (*follows_call)(const struct nb_code *code);
};

extern const struct nb_arch nb_arch_x86_64;

#if defined(__x86_64__)
#define NB_ARCH_NATIVE nb_arch_x86_64
#define NB_ARCH_NAME "amd64" /* OpenTelemetry's word for it */
#else
#error "nanobee has no unwinder for this architecture"
#endif
