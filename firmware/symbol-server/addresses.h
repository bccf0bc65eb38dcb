/* The `addresses` command, for a probe at FILE:LINE: finds where a line's code starts, in the DWARF
 * of the ELF file on stdin. docs/symbol-server.md has its format. */
#pragma once

/* Writes stdout. Returns the exit status. */
int nb_addresses_command(const char *source, const char *line);
