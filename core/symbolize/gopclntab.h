/* The functions in a Go program's own table, which stripping leaves alone. From Go 1.16 on. */
#pragma once

#include "base/cursor.h"

struct nb_go_function {
    uint64_t start, end;
    struct nb_cursor *table;
    uint64_t names, name_field; /* offsets, for nb_gopclntab_name */
};

/* `table` covers .gopclntab. `text` is the address of .text, for a table that does not give it. */
void nb_gopclntab_each(struct nb_cursor table, uint64_t text,
                       void (*visit)(void *context, const struct nb_go_function *function),
                       void *context);

/* During a visit: the offset of the function's terminated name; 0 if it has none. This moves the
 * cursor far, so it is left to those who want it. */
uint64_t nb_gopclntab_name(const struct nb_go_function *function);
