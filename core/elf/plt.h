/* Recognizes the stubs of a procedure linkage table (PLT), and finds the function that each one
 * leads to. Nothing is kept in memory. */
#pragma once

#include "elf/elf.h"

struct nb_plt_stub {
    uint64_t start;
    uint32_t size;
    uint64_t slot; /* the address of the pointer that it jumps through */
};

/* Finds the stub that holds `address`. `source` reads the file. */
NB_MUST_CHECK bool nb_plt_stub_at(const struct nb_elf *elf, struct nb_source source,
                                  uint64_t address, struct nb_plt_stub *stub);

struct nb_plt_target {
    uint32_t name_offset, name_limit; /* as in nb_symbol; 0 if the slot has a `resolver` */
    uint64_t resolver;                /* the address of an IFUNC of the same file */
};

/* Looks for the relocation that fills a stub's slot. */
NB_MUST_CHECK bool nb_plt_target_of(const struct nb_elf *elf, const struct nb_plt_stub *stub,
                                    struct nb_plt_target *target);
