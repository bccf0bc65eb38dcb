/* A growable array on the heap, whose user frees `items`. The server runs on a build machine, so it
 * simply exits when memory runs out. */
#pragma once

#include "base/error.h"
#include "base/log.h"

#include <stdlib.h>

#define NB_LIST(type)                                                                              \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

static inline void *nb_check_alloc(void *memory)
{
    if (!memory) {
        nb_log("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

static inline void *nb_list_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = 2 * count + 16;
    return nb_check_alloc(reallocarray(items, *capacity, item_size));
}

/* Evaluates to the new last item, for assigning to. */
#define NB_APPEND(list)                                                                            \
    (*((list).items =                                                                              \
           nb_list_grow((list).items, (list).count, &(list).capacity, sizeof(*(list).items)),      \
       &(list).items[(list).count++]))

#define NB_SORT(list, compare)                                                                     \
    ((list).count ? qsort((list).items, (list).count, sizeof(*(list).items), compare) : (void)0)
