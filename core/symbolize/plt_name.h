/* Names a PLT stub after the function that it leads to, as `name@plt`. */
#pragma once

#include "elf/elf.h"
#include "os/fault_guard.h"
#include "profile/frame.h"

/* False unless `address` is in a stub of `file`. `symbols` is `file` or its debug file. */
NB_MUST_CHECK bool nb_plt_name(struct nb_fault_guard *guard, const struct nb_elf *file,
                               const struct nb_elf *symbols, uint64_t address,
                               char name[NB_NAME_SIZE]);
