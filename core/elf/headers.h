/* Reads an ELF file's headers one at a time, through buffers in the caller's struct. libelf would
 * allocate memory for every section, and a file may have thousands. */
#pragma once

#include "elf/elf.h"

#include <elf.h>

/* Its cursors point into its buffers, so the struct cannot be copied. */
struct nb_elf_headers {
    Elf64_Ehdr file; /* widened, for a 32-bit file */
    bool is_64;
    uint32_t section_count;
    uint64_t names_offset; /* of the sections' names */
    struct nb_cursor tables, names;
    uint8_t tables_buffer[2 * NB_KIB], names_buffer[512];
};

struct nb_elf_segment {
    uint32_t type, flags;
    struct nb_elf_span span;
};

struct nb_elf_section {
    uint32_t type, link;
    uint64_t flags, entry_size;
    struct nb_elf_span span; /* its size is 0 if the section has no bytes in the file */
    char name[32];           /* cut to fit */
};

/* Uses only the source of `elf`, and keeps the pointer. False unless it is little-endian ELF. */
NB_MUST_CHECK bool nb_elf_headers_open(struct nb_elf_headers *headers, const struct nb_elf *elf);

/* Each returns false if there is no header with that index. */
NB_MUST_CHECK bool nb_elf_segment(struct nb_elf_headers *headers, uint32_t index,
                                  struct nb_elf_segment *segment);
NB_MUST_CHECK bool nb_elf_section(struct nb_elf_headers *headers, uint32_t index,
                                  struct nb_elf_section *section);

/* Returns the span from `address` to the end of the loaded segment that holds the address. */
struct nb_elf_span nb_elf_rest_of_segment(struct nb_elf_headers *headers, uint64_t address);

/* Returns the value of an entry of the dynamic segment, or 0. */
uint64_t nb_elf_dynamic_value(struct nb_elf_headers *headers, uint64_t tag);

/* Points the cursor `tables` at a part of the file. It stays there until the next call above. */
struct nb_cursor *nb_elf_headers_seek(struct nb_elf_headers *headers, struct nb_elf_span part);

/* Returns the bytes of the section with this name, as they are in the file. */
struct nb_elf_span nb_elf_find_section(const struct nb_elf *elf, const char *name);

/* Returns how many bytes of its code section lie from `address` on; UINT64_MAX if it is in none. */
uint64_t nb_elf_rest_of_section(const struct nb_elf *elf, uint64_t address);
