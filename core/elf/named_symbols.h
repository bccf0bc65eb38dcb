/* Finds symbols by name in an ELF file, and reads the data that they name. Nothing is kept in
 * memory. */
#pragma once

#include "elf/elf.h"

struct nb_named_symbol {
    uint64_t address; /* 0 if the file does not define the symbol */
    uint64_t size;
};

/* Looks up an exported symbol in the GNU hash table, in about four reads. */
struct nb_named_symbol nb_elf_find_exported(const struct nb_elf *elf, const char *name);

/* Reads through both symbol tables, with a read for each name. Fills `symbols` like `names`. */
void nb_elf_search_symbols(const struct nb_elf *elf, const char *const *names, size_t count,
                           struct nb_named_symbol *symbols);

/* Returns the little-endian number that the file has at an ELF virtual address, or 0. */
uint64_t nb_elf_number_at(const struct nb_elf *elf, uint64_t address, size_t size);
