/* Streams the functions that an ELF file lists, in the order of its tables: .symtab, .dynsym and,
 * if there is no .symtab, Go's .gopclntab. Nothing is kept in memory. */
#pragma once

#include "elf/elf.h"

struct nb_symbol {
    uint64_t start;
    uint32_t size;        /* 0 if it is not given, as often in assembly */
    uint32_t name_offset; /* in the file */
    uint32_t name_limit;  /* bytes to the end of its string table */
    uint32_t order : 28;  /* its position in the stream */
    uint32_t is_local : 1;
    uint32_t is_thumb : 1;
    uint32_t is_indirect : 1; /* an IFUNC, whose code only chooses the real function */
    uint32_t is_exported : 1; /* from .dynsym, so its neighbours may be missing */
};

struct nb_symbol_visitor {
    /* A filter. It runs before the name is located, which takes an extra read in Go's table. */
    bool (*wants)(void *context, const struct nb_symbol *symbol);
    void (*visit)(void *context, const struct nb_symbol *symbol);
    void *context;
};

void nb_symbols_each(const struct nb_elf *elf, struct nb_symbol_visitor visitor);

/* Reads a name as it was linked, without any version suffix. False if there is none. */
NB_MUST_CHECK bool nb_symbol_name(const struct nb_elf *elf, uint32_t offset, uint32_t limit,
                                  char *name, size_t capacity);

/* The nb_text_hash of a name that is too long to be read at once. The name ends after `limit`
 * bytes, at a null byte, or at one of the characters in `stops`. */
uint32_t nb_name_hash_in_file(const struct nb_elf *file, uint32_t offset, uint32_t limit,
                              const char *stops);

/* These rank the aliases of a function. The usual name has the lowest penalty: `free`, not
 * `__libc_free` or `cfree`. A symbol with a size beats a symbol without. The result is never 0. */
uint32_t nb_name_penalty(const char *name, bool is_sized, bool is_local);
uint32_t nb_symbol_penalty(const struct nb_elf *elf, const struct nb_symbol *symbol);
