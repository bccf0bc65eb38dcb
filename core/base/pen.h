/* The writing counterpart of a cursor. What does not fit sets `failed`, which stays set. */
#pragma once

#include "base/base.h"

#include <string.h>

struct nb_pen {
    uint8_t *bytes;
    size_t capacity, size;
    bool failed;
};

static inline struct nb_pen nb_pen_over(void *bytes, size_t capacity)
{
    return (struct nb_pen){.bytes = bytes, .capacity = capacity};
}

static inline void nb_pen_put(struct nb_pen *out, const void *bytes, size_t size)
{
    out->failed |= size > out->capacity - out->size;
    if (out->failed)
        return;
    memcpy(out->bytes + out->size, bytes, size);
    out->size += size;
}

static inline void nb_pen_le(struct nb_pen *out, uint64_t number, size_t size)
{
    for (; size > 0; size--, number >>= 8)
        nb_pen_put(out, &(uint8_t){(uint8_t)number}, 1);
}

static inline void nb_pen_uleb(struct nb_pen *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        nb_pen_le(out, number | 0x80, 1);
    nb_pen_le(out, number, 1);
}

/* With its terminator. */
static inline void nb_pen_text(struct nb_pen *out, const char *text)
{
    nb_pen_put(out, text, strlen(text) + 1);
}
