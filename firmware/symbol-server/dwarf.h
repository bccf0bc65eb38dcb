/* The functions that DWARF describes, with the calls inlined into them and their lines. */
#pragma once

#include "object.h"
#include "symbfile/encoder.h"

/* `visit` gets names as they were linked, and paths as any bytes. A function comes before what is
 * inlined into it, and no address is in two functions. False if its units are corrupt. */
NB_MUST_CHECK bool nb_dwarf_each(const struct nb_object *object,
                                 void (*visit)(void *context, const struct nb_range *range),
                                 void *context);
