/* Demangles C++ and Rust names with libiberty's callback demanglers, which use no heap. Real names
 * need up to 128 KiB of stack. */
#pragma once

#include "elf/elf.h"
#include "os/fault_guard.h"
#include "profile/frame.h"

/* The most bytes that are read of a linked (still mangled) name, with its terminator. */
#define NB_LINKED_NAME_SIZE 4096

/* Stores the name without parameters or Rust's hash, as printable text that is cut to fit. False if
 * `mangled` is not a mangled name, or if the demangler fails. */
NB_MUST_CHECK bool nb_demangle(struct nb_fault_guard *guard, const char *mangled,
                               char name[NB_NAME_SIZE]);

/* Stores a linked name as every output shows it: demangled if possible, and printable. */
void nb_readable_name(struct nb_fault_guard *guard, const char *linked, char name[NB_NAME_SIZE]);

/* Like nb_readable_name, for a name of any length in an ELF file. `offset` and `limit` are as in
 * nb_symbol. False if there is no name. */
NB_MUST_CHECK bool nb_readable_symbol_name(struct nb_fault_guard *guard, const struct nb_elf *elf,
                                           uint32_t offset, uint32_t limit,
                                           char name[NB_NAME_SIZE]);
