/* The `lines` command, for nanobee symbolize: finds the source files, lines and inlined functions
 * of addresses, in the DWARF of the files under some folders. docs/symbol-server.md has its format.
 */
#pragma once

/* Reads stdin and writes stdout. `folders` ends in NULL. Returns the exit status. */
int nb_lines_command(const char *const *folders);
