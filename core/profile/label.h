/* An attribute of the resource that a profile belongs to. */
#pragma once

#include <string.h>

#define NB_LABEL_SIZE 256 /* of a key, a value or a service name, with its terminator */

struct nb_label {
    const char *key, *value; /* as text */
};

/* The place of a key; `count` if none has it. */
static inline size_t nb_label_find(const struct nb_label *labels, size_t count, const char *key)
{
    size_t index = 0;
    while (index < count && strcmp(labels[index].key, key) != 0)
        index++;
    return index;
}
