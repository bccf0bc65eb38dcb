/* Finds the symbols that cover some addresses, without building an index: the caller's queries are
 * sorted by address, and the file's symbol tables are read once. */
#pragma once

#include "elf/elf.h"

struct nb_symbol_query {
    uint64_t address;
    uint32_t function_offset; /* as in nb_frame */
    uint32_t tag;             /* for the caller's use */

    /* The answer. These fields must start as zero. */
    uint32_t name_offset;    /* in the file; 0 if no symbol covers the address */
    uint32_t name_limit;     /* bytes to the end of its string table */
    uint32_t distance;       /* from the symbol's start */
    bool is_sized, is_local; /* these and the name decide between aliases */
};

/* Answers `queries`, which must be sorted by address. A symbol covers only its stated size. */
void nb_symtab_find(const struct nb_elf *elf, struct nb_symbol_query *queries, size_t count);

void nb_queries_sort(struct nb_symbol_query *queries, size_t count);

/* Returns the index of the first of the sorted queries that is at or after `address`. */
size_t nb_queries_from(const struct nb_symbol_query *queries, size_t count, uint64_t address);
