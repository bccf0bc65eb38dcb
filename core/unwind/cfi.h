/* Interprets DWARF call frame information (CFI). All state is on the caller's stack. */
#pragma once

#include "unwind/arch.h"
#include "unwind/eh_frame.h"

/* Runs an FDE's instructions up to `address`, and returns the rule in force there. `section` must
 * hold the FDE's CIE. Corrupt instructions give a CFA of NB_BASE_UNSUPPORTED. */
struct nb_rule nb_cfi_compile(struct nb_eh_frame *section, const struct nb_fde *fde,
                              const struct nb_arch *arch, uint64_t address,
                              struct nb_rule_range *range);
