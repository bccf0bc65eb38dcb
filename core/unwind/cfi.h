/* Runs an FDE's call frame instructions up to one address, and gives the rule in force there. */
#pragma once

#include "unwind/arch.h"
#include "unwind/eh_frame.h"

/* `section` must hold the FDE's CIE. Broken instructions give a CFA of NB_BASE_UNSUPPORTED. */
struct nb_rule nb_cfi_compile(struct nb_eh_frame *section, const struct nb_fde *fde,
                              const struct nb_arch *arch, uint64_t address, struct nb_row *range);
