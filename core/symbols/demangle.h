/* C++ and Rust names, through libiberty's callback demanglers, which keep to the stack.
 * Real names need up to 128 KiB of it. */
#pragma once

#include "os/guard.h"
#include "profile/frame.h"

/* What is read of a name as it was linked. */
#define NB_LINKED_NAME_SIZE 4096

/* Writes the name without parameters or hash, cut to fit. False if `mangled` is not a mangled name,
 * or defeats the demangler. */
NB_MUST_CHECK bool nb_demangle(struct nb_guard *guard, const char *mangled, char *name,
                               size_t capacity);

/* A linked name as every output shows it: demangled if it can be, and as text. */
void nb_readable_name(struct nb_guard *guard, const char *linked, char name[NB_NAME_SIZE]);
