/* Lists the functions in a Go program's .gopclntab, which survives stripping. Needs Go 1.16+. */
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

/* During a visit, returns the offset of the function's null-terminated name, or 0. This is a
 * separate call because it seeks far away, which costs a read. */
uint64_t nb_gopclntab_name(const struct nb_go_function *function);
