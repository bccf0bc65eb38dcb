/* The C library's allocator, replaced by two fixed heaps: libbpf and libelf use the main thread's,
 * and name lookups the reporter's. No block passes between the threads, so there is no lock. */
#pragma once

#include "base/base.h"

const struct nb_gauge *nb_malloc_gauge(void);
