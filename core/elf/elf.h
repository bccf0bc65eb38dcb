/* Where things are in an ELF file: its code, its unwind data and its symbol tables.
 *
 * The tables stay in the file, and are read through a cursor. */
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
    bool has_sections : 1;
    bool has_python_section : 1;         /* .PyRuntime, which CPython has from 3.10 on */
    bool has_mini_debug_info : 1;        /* .gnu_debugdata */
    bool has_compressed_debug_frame : 1; /* `debug_frame` is then absent */
    uint32_t debuglink_offset;           /* of .gnu_debuglink, or 0 */
    uint32_t gnu_hash_offset;            /* of the hash table for `dynsym`, or 0 */
    uint32_t plt_offset, plt_size;       /* of all the sections of stubs */
    const struct nb_source *source;      /* if it is not NULL, it is read in place of `fd` */
    uint64_t entry;
    struct nb_elf_span code[NB_ELF_CODE_SEGMENTS];
    struct nb_elf_span eh_frame, eh_frame_hdr, debug_frame, exidx;
    struct nb_elf_symbols symtab, dynsym;
    struct nb_elf_span gopclntab; /* `address` is where Go's code starts, or 0 if that is unknown */
};

/* Returns the code segment that holds an ELF virtual address, or NULL. */
const struct nb_elf_span *nb_elf_segment_at(const struct nb_elf *elf, uint64_t address);

/* These convert between file offsets and ELF virtual addresses. False outside the code. */
NB_MUST_CHECK bool nb_elf_address_of(const struct nb_elf *elf, uint64_t offset, uint64_t *address);
NB_MUST_CHECK bool nb_elf_offset_of(const struct nb_elf *elf, uint64_t address, uint64_t *offset);

/* Reads the file's bytes, and returns how many it has read. */
size_t nb_elf_read_at(const struct nb_elf *elf, uint64_t offset, void *buffer, size_t size);

/* The file's bytes for a cursor, uncached, as for one pass over a table. It keeps the pointer. */
struct nb_source nb_elf_source(const struct nb_elf *elf);
