/* Decodes CPython's tables of line numbers, whose format changed in 3.10 and in 3.11. */
#pragma once

#include "base/cursor.h"

/* Returns the line of the instruction that is `offset` bytes into a function; 0 if it has none. */
uint32_t nb_python_line(unsigned minor, struct nb_cursor *table, uint32_t first_line,
                        uint32_t offset);
