/* C++ and Rust names, through libiberty's callback demanglers, which keep to the stack.
 * Real names need up to 128 KiB of it. */
#pragma once

#include "os/guard.h"

/* Writes the name without parameters or hash, cut to fit. False if `mangled` is not a mangled name,
 * or defeats the demangler. */
NB_MUST_CHECK bool nb_demangle(struct nb_guard *guard, const char *mangled, char *name,
                               size_t capacity);
