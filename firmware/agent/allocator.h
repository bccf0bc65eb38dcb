/* The C library's allocator, replaced by two fixed heaps. libbpf and libelf use the main thread's.
 * The other is for TLS, name lookups and debug files, and gets its memory from the plan. */
#pragma once

#include "base/fixed_heap.h"

struct nb_heaps nb_malloc_heaps(void);
