/* C++ and Rust names, through libiberty's callback demanglers, which keep to the stack.
 * Real names need up to 128 KiB of it. */
#pragma once

#include "elf/elf.h"
#include "os/fault_guard.h"
#include "profile/frame.h"

/* What is read of a name as it was linked. */
#define NB_LINKED_NAME_SIZE 4096

/* Writes the name without parameters or Rust's hash, as text that is cut to fit. False if `mangled`
 * is not a mangled name, or defeats the demangler. */
NB_MUST_CHECK bool nb_demangle(struct nb_fault_guard *guard, const char *mangled,
                               char name[NB_NAME_SIZE]);

/* A linked name as every output shows it: demangled if it can be, and as text. */
void nb_readable_name(struct nb_fault_guard *guard, const char *linked, char name[NB_NAME_SIZE]);

/* The same for a name in a string table, which may be of any length. `offset` and `limit` are as in
 * nb_symbol. False if there is no name. */
NB_MUST_CHECK bool nb_readable_symbol_name(struct nb_fault_guard *guard, const struct nb_elf *elf,
                                           uint32_t offset, uint32_t limit,
                                           char name[NB_NAME_SIZE]);
