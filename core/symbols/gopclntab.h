/* The functions in a Go program's own table, which stripping leaves alone. From Go 1.16 on. */
#pragma once

#include "base/cursor.h"

struct nb_go_function {
    uint64_t start, end;
    uint64_t name_offset; /* of a terminated string, in the cursor's terms */
};

/* `table` covers .gopclntab. `text` is the address of .text, for a table that does not give it. */
void nb_gopclntab_each(struct nb_cursor table, uint64_t text,
                       void (*visit)(void *context, const struct nb_go_function *function),
                       void *context);
