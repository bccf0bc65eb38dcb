/* Shellsort, for the arrays that are sorted in every window. It is inlined with its comparison.
 * musl's qsort makes a call for each comparison and each move, and takes several times as long. */
#pragma once

#include "base/base.h"

#include <assert.h>
#include <string.h>

#define NB_SORT_ITEM_LIMIT 16

/* Works like qsort_r, for items of at most NB_SORT_ITEM_LIMIT bytes. */
static inline __attribute__((always_inline)) void
nb_sort(void *items, size_t count, size_t size,
        int (*compare)(const void *left, const void *right, const void *context),
        const void *context)
{
    _Alignas(uint64_t) uint8_t item[NB_SORT_ITEM_LIMIT];
    uint8_t *const first = items;
    assert(size <= sizeof(item));
    for (size_t gap = count; gap > 1;) {
        gap = gap < 5 ? 1 : (gap * 5 - 1) / 11; /* Gonnet and Baeza-Yates's gap sequence */
        for (size_t i = gap; i < count; i++) {
            size_t at = i;
            memcpy(item, first + i * size, size);
            for (; at >= gap && compare(first + (at - gap) * size, item, context) > 0; at -= gap)
                memcpy(first + at * size, first + (at - gap) * size, size);
            memcpy(first + at * size, item, size);
        }
    }
}
