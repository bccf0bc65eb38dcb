/* The kernel's cache of unwind rules (bpf/walk.h), which the collector fills from the stacks that
 * were copied for want of them. It is mapped, so filling it takes no system call. */
#pragma once

#include "shared.h"
#include "unwind/unwind.h"

struct nb_kernel_rules {
    struct nb_bpf_rule_set *sets; /* NULL where the kernel does not walk */
    uint32_t set_count;           /* a power of two */
    struct nb_gauge gauge;        /* an overflow is an eviction */
};

/* With a `map_fd` of -1, or one that cannot be mapped, there are no sets. */
void nb_kernel_rules_init(struct nb_kernel_rules *rules, int map_fd, uint32_t set_count);
void nb_kernel_rules_deinit(struct nb_kernel_rules *rules);

/* `pid` is in the first namespace. A rule that the kernel's form cannot say is left out, so every
 * stack that needs it is copied. */
void nb_kernel_rules_add(struct nb_kernel_rules *rules, const struct nb_arch *arch, uint32_t pid,
                         const struct nb_unwind_step *step);
