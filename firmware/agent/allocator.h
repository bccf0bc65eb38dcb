/* Replaces malloc with two fixed heaps. The main thread's is static, and serves libbpf and zlib.
 * The other threads share one for TLS and name lookups, sized by the plan. */
#pragma once

#include "base/fixed_heap.h"

struct nb_heaps nb_malloc_heaps(void);
