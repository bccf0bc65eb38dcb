/* Opens a file's MiniDebugInfo: a debug file with the symbols that .dynsym lacks, which is kept
 * compressed in the section .gnu_debugdata. It is unpacked as a whole, in the caller's memory. */
#pragma once

#include "base/arena.h"
#include "elf/elf.h"

/* Its fields point to each other, so the struct cannot be copied. */
struct nb_mini_debug_info {
    struct nb_cursor bytes;
    struct nb_source source;
    struct nb_elf elf;
};

/* False if `file` has none, if it is corrupt, or if it does not fit in `memory`. */
NB_MUST_CHECK bool nb_mini_debug_info_open(struct nb_mini_debug_info *info,
                                           const struct nb_elf *file, struct nb_arena memory);
