/* Replaces malloc with two fixed heaps. The main thread's is static, and serves libbpf and libelf.
 * The other threads share one for TLS, name lookups and debug files, sized by the plan. */
#pragma once

#include "base/fixed_heap.h"

struct nb_heaps nb_malloc_heaps(void);
