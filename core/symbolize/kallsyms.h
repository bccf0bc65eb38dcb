/* Looks up kernel names in one pass over /proc/kallsyms, where BPF cannot name addresses. */
#pragma once

#include "base/base.h"

#define NB_KERNEL_NAME_SIZE 103

struct nb_kernel_query {
    uint64_t address;
    uint32_t tag; /* for the caller's use */

    /* The answer. These fields must start as zero. */
    uint64_t start;
    bool in_module; /* so the answer is void once the module is unloaded */
    char name[NB_KERNEL_NAME_SIZE];
};

/* `queries` must be sorted by address. A query that no function covers keeps an empty name. */
void nb_kallsyms_find(const char *path, struct nb_kernel_query *queries, size_t count);

/* False if the kernel shows this process only zeros. */
bool nb_kallsyms_shows_addresses(const char *path);
