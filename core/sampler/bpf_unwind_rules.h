/* The kernel's cache of unwind rules (bpf/walk.h). The collector fills it as it unwinds stacks that
 * the kernel could not walk. The cache is a mapped BPF array, so that takes no system call. */
#pragma once

#include "shared.h"
#include "unwind/unwind.h"

struct nb_kernel_rules {
    struct nb_bpf_rule_set *sets; /* NULL where the kernel does not walk */
    uint32_t set_count;           /* a power of two */
    struct nb_gauge gauge;        /* an overflow is an eviction */
};

/* If `map_fd` is -1 or cannot be mapped, `sets` is NULL. */
void nb_kernel_rules_init(struct nb_kernel_rules *rules, int map_fd, uint32_t set_count);
void nb_kernel_rules_deinit(struct nb_kernel_rules *rules);

/* Caches a step's rule. `pid` is in the initial namespace. A rule that nb_bpf_rule cannot express
 * is left out, so every stack that needs it is copied. */
void nb_kernel_rules_add(struct nb_kernel_rules *rules, const struct nb_arch *arch, uint32_t pid,
                         const struct nb_unwind_step *step);
