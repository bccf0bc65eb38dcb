/* Kernel names from /proc/kallsyms, in one pass. For kernels that cannot be asked directly. */
#pragma once

#include "base/base.h"

#define NB_KERNEL_NAME_SIZE 103

struct nb_kernel_query {
    uint64_t address;
    uint32_t tag; /* the caller's */

    /* The answer. They start as zero. */
    uint64_t start;
    bool in_module; /* so the answer may not last */
    char name[NB_KERNEL_NAME_SIZE];
};

/* `queries` must be sorted by address. One that no function covers keeps an empty name. */
void nb_kallsyms_find(const char *path, struct nb_kernel_query *queries, size_t count);

/* False if the kernel shows this process only zeros. */
bool nb_kallsyms_shows_addresses(const char *path);
