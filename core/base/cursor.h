/* The bounds-checked reader under every parser.
 *
 * Reading past the end yields zeros and sets `failed`, which stays set: a parser reads a whole
 * record, then checks once. A cursor runs over memory, or over a source that it pulls through a
 * small buffer of the caller's. */
#pragma once

#include "base/base.h"

#include <string.h>

struct nb_source {
    /* Returns the bytes read, which may be fewer than asked for; 0 on an error or at the end. */
    size_t (*read)(const void *context, uint64_t offset, void *buffer, size_t size);
    const void *context;
};

struct nb_cursor {
    uint64_t offset; /* of the next byte; assign to it to seek */
    uint64_t end;    /* may be lowered, to stay inside a record */
    bool failed;

    const uint8_t *cached; /* the buffer, or all the memory of a cursor over memory */
    uint64_t cached_offset;
    size_t cached_size;

    struct nb_source source;
    uint8_t *buffer;
    size_t buffer_size;
};

struct nb_cursor nb_cursor_over(const void *bytes, size_t size);
struct nb_cursor nb_cursor_open(struct nb_source source, uint64_t offset, uint64_t end,
                                uint8_t *buffer, size_t buffer_size);

void nb_cursor_read(struct nb_cursor *cursor, void *bytes, size_t size);
void nb_cursor_skip(struct nb_cursor *cursor, uint64_t size);

/* Skips `size` bytes and returns their address, or NULL. Only for a cursor over memory. */
const uint8_t *nb_cursor_view(struct nb_cursor *cursor, uint64_t size);

uint8_t nb_cursor_u8(struct nb_cursor *cursor);
uint64_t nb_cursor_le(struct nb_cursor *cursor, size_t size);
int64_t nb_cursor_signed_le(struct nb_cursor *cursor, size_t size);
uint32_t nb_cursor_be(struct nb_cursor *cursor, size_t size);
uint64_t nb_cursor_uleb(struct nb_cursor *cursor);
int64_t nb_cursor_sleb(struct nb_cursor *cursor);

/* Decodes a little-endian number of at most 8 bytes. Sizes 4 and 8 take a single load. */
static inline uint64_t nb_little_endian(const uint8_t *bytes, size_t size)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "as on every target of ours");
    uint64_t value = 0;
    if (size == sizeof(uint64_t))
        memcpy(&value, bytes, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(&value, bytes, sizeof(uint32_t));
    else
        while (size-- > 0)
            value = value << 8 | bytes[size];
    return value;
}

static inline uint64_t nb_cursor_left(const struct nb_cursor *cursor)
{
    return cursor->failed || cursor->offset > cursor->end ? 0 : cursor->end - cursor->offset;
}
