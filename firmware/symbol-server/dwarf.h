/* Reads functions, inlined calls and lines from DWARF. A range is valid only during its visit. */
#pragma once

#include "elf_object.h"
#include "symbfile/encoder.h"

/* `visit` gets mangled names, and paths as raw bytes. A function comes before the calls
 * inlined into it, and no address is in two functions. Returns false if the compilation
 * units are corrupt. */
NB_MUST_CHECK bool nb_dwarf_each(const struct nb_object *object,
                                 void (*visit)(void *context, const struct nb_range *range),
                                 void *context);
