/* Fills a struct nb_elf from a file's headers. A file with no section headers is described from its
 * program headers. */
#pragma once

#include "elf/elf.h"

/* False if the file is not little-endian ELF with code in it. */
NB_MUST_CHECK bool nb_elf_read(int fd, struct nb_elf *elf);

/* These read a debug file, whose code has been stripped out. False unless the file has a .symtab.
 * The second keeps the pointer to `source`. */
NB_MUST_CHECK bool nb_elf_read_symbols(int fd, struct nb_elf *elf);
NB_MUST_CHECK bool nb_elf_read_symbols_from(const struct nb_source *source, struct nb_elf *elf);
