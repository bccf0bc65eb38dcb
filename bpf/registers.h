/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Reads the user registers that the in-kernel walk needs, on any architecture. */
#pragma once

#include "scope.h"

struct registers {
    __u64 pc, sp, fp, link;
};

/* In the context, an offset must be a constant and a load must have the kernel's word size. */
#define LOAD(name, offset, bits)                                                                   \
    found->name = *(const volatile __u##bits *)(saved + (offset));                                 \
    __asm__ volatile("" : "+r"(found->name) : "i"(offset)) /* or clang would merge the loads */

/* The offset of sp in struct pt_regs identifies the architecture. */
#define LAYOUT(bits, pc_at, sp_at, fp_at, link_at)                                                 \
    if (config.registers.sp == (sp_at)) {                                                          \
        LOAD(pc, pc_at, bits);                                                                     \
        LOAD(sp, sp_at, bits);                                                                     \
        LOAD(fp, fp_at, bits);                                                                     \
        LOAD(link, link_at, bits);                                                                 \
    }

#define IS_X86_64 (config.registers.sp == 152)

/* Before Linux 5.15, or without BTF, a tick in kernel mode gives the kernel's registers. */
static __always_inline void read_registers(const void *context, struct registers *found)
{
    const char *saved = config.has_task_registers
                            ? (const char *)bpf_task_pt_regs(bpf_get_current_task_btf())
                            : context;
    LAYOUT(64, 128, 152, 32, 0)    /* x86-64, which has no link register */
    LAYOUT(64, 256, 248, 232, 240) /* aarch64 */
    LAYOUT(32, 60, 52, 28, 56)     /* ARM, with Thumb's frame pointer */
    LAYOUT(64, 0, 16, 64, 8)       /* riscv64 */
}

/* Returns the user sp in any kind of program; or 0 where the kernel does not offer it. */
static __always_inline __u64 user_sp(void)
{
    struct registers found = {0};
    if (config.has_task_registers)
        read_registers(0, &found);
    return found.sp;
}
