/* A label: an attribute of the resource that a profile belongs to. Its strings are borrowed. */
#pragma once

#include <string.h>

#define NB_LABEL_SIZE 256 /* the most bytes in a key, value or service name, with terminator */

struct nb_label {
    const char *key, *value; /* printable UTF-8 */
};

/* Returns the index of the label with this key, or `count` if there is no such label. */
static inline size_t nb_label_find(const struct nb_label *labels, size_t count, const char *key)
{
    size_t index = 0;
    while (index < count && strcmp(labels[index].key, key) != 0)
        index++;
    return index;
}
