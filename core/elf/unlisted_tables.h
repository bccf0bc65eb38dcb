/* Finds what no header of an ELF file points to, by searching the file's segments for its first
 * bytes. Nothing is kept in memory. */
#pragma once

#include "elf/headers.h"

/* Sets `eh_frame` and `gopclntab` in `elf`, where they are not yet set and can be found. */
void nb_elf_search_for_tables(struct nb_elf_headers *headers, struct nb_elf *elf);

/* Returns the address that the entries of `elf->gopclntab` count from, or 0 if it is not found. */
uint64_t nb_elf_find_go_text(struct nb_elf_headers *headers, const struct nb_elf *elf);
