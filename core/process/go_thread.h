/* Finds where a thread of a Go program notes the goroutine that it is running. That place stays the
 * same for the thread's life, so it can be looked up later than a sample. Nothing is kept in
 * memory. */
#pragma once

#include "base/base.h"

struct nb_go_thread {
    uint32_t pid, tid;
    uint8_t word_size;
    uint64_t sp; /* an address on the thread's own stack; or 0 */
};

/* Returns the address of the field `curg` in the thread's struct m. Returns 0 unless `g` is the
 * address of one of the thread's struct g. */
uint64_t nb_go_thread_find_slot(struct nb_go_thread thread, uint64_t g);
