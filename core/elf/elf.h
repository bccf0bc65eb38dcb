/* Where things are in an ELF file: its code, its unwind data and its symbol tables.
 *
 * libelf reads the headers and is then closed. The tables stay in the file, and are read through a
 * cursor. A file with no section headers is described from its program headers. */
#pragma once

#include "base/cursor.h"

#define NB_ELF_CODE_SEGMENTS 3

/* A part of the file, and its virtual address. A `size` of 0 means that the part is absent. */
struct nb_elf_span {
    uint64_t address;
    uint32_t offset; /* parts beyond 4 GiB count as absent */
    uint32_t size;
};

struct nb_elf_symbols {
    uint32_t offset, size;
    uint32_t names_offset, names_size;
};

struct nb_elf {
    int fd; /* borrowed */
    uint16_t machine;
    bool is_64;
    bool has_python_section;   /* .PyRuntime, which CPython has from 3.10 on */
    uint32_t debuglink_offset; /* of .gnu_debuglink, or 0 */
    uint32_t gnu_hash_offset;  /* of the hash table for `dynsym`, or 0 */
    uint64_t entry;
    struct nb_elf_span code[NB_ELF_CODE_SEGMENTS];
    struct nb_elf_span eh_frame, eh_frame_hdr, debug_frame, exidx;
    struct nb_elf_symbols symtab, dynsym;
    struct nb_elf_span gopclntab; /* `address` is that of .text, the base of its entries */
};

/* False if the file is not little-endian ELF with code in it. */
NB_MUST_CHECK bool nb_elf_read(int fd, struct nb_elf *elf);

/* Reads a debug file, whose code has been stripped out. False unless the file has a .symtab. */
NB_MUST_CHECK bool nb_elf_read_symbols(int fd, struct nb_elf *elf);

/* Returns the code segment that holds an ELF virtual address, or NULL. */
const struct nb_elf_span *nb_elf_segment_at(const struct nb_elf *elf, uint64_t address);

/* These convert between file offsets and ELF virtual addresses. False outside the code. */
NB_MUST_CHECK bool nb_elf_address_of(const struct nb_elf *elf, uint64_t offset, uint64_t *address);
NB_MUST_CHECK bool nb_elf_offset_of(const struct nb_elf *elf, uint64_t address, uint64_t *offset);

/* Reads how many bytes of its code section lie from `address` on; UINT64_MAX if it is in none. */
uint64_t nb_elf_rest_of_section(const struct nb_elf *elf, uint64_t address);

/* The file's bytes for a cursor, uncached, as for one pass over a table. It keeps the pointer. */
struct nb_source nb_elf_source(const struct nb_elf *elf);
