#include "base/cursor.h"

#include <assert.h>

struct nb_cursor nb_cursor_over(const void *bytes, size_t size)
{
    return (struct nb_cursor){.end = size, .cached = bytes, .cached_size = size};
}

struct nb_cursor nb_cursor_open(struct nb_source source, uint64_t offset, uint64_t end,
                                uint8_t *buffer, size_t buffer_size)
{
    return (struct nb_cursor){.offset = offset,
                              .end = end,
                              .cached = buffer,
                              .source = source,
                              .buffer = buffer,
                              .buffer_size = buffer_size};
}

/* Returns how many of the next bytes are cached, after refilling the buffer if none were. */
static size_t cached_bytes(struct nb_cursor *cursor)
{
    uint64_t inside = cursor->offset - cursor->cached_offset;
    if (inside < cursor->cached_size)
        return cursor->cached_size - (size_t)inside;
    if (!cursor->source.read)
        return 0;
    size_t wanted = (size_t)NB_MIN(cursor->buffer_size, nb_cursor_left(cursor));
    cursor->cached_offset = cursor->offset;
    cursor->cached_size =
        cursor->source.read(cursor->source.context, cursor->offset, cursor->buffer, wanted);
    return cursor->cached_size;
}

void nb_cursor_read(struct nb_cursor *cursor, void *bytes, size_t size)
{
    uint8_t *next = bytes;
    for (size_t left = size; left > 0;) {
        size_t available = left <= nb_cursor_left(cursor) ? cached_bytes(cursor) : 0;
        if (available == 0) {
            cursor->failed = true;
            memset(bytes, 0, size);
            return;
        }
        size_t part = NB_MIN(left, available);
        memcpy(next, cursor->cached + (cursor->offset - cursor->cached_offset), part);
        cursor->offset += part;
        next += part;
        left -= part;
    }
}

void nb_cursor_skip(struct nb_cursor *cursor, uint64_t size)
{
    if (size > nb_cursor_left(cursor))
        cursor->failed = true;
    else
        cursor->offset += size;
}

const uint8_t *nb_cursor_view(struct nb_cursor *cursor, uint64_t size)
{
    assert(!cursor->source.read);
    nb_cursor_skip(cursor, size);
    return cursor->failed ? NULL : cursor->cached + (cursor->offset - size);
}

uint8_t nb_cursor_u8(struct nb_cursor *cursor)
{
    if (nb_cursor_left(cursor) == 0 || cached_bytes(cursor) == 0) {
        cursor->failed = true;
        return 0;
    }
    return cursor->cached[cursor->offset++ - cursor->cached_offset];
}

uint64_t nb_cursor_le(struct nb_cursor *cursor, size_t size)
{
    if (size > 0 && size <= nb_cursor_left(cursor) && size <= cached_bytes(cursor)) {
        cursor->offset += size;
        return nb_little_endian(cursor->cached + (cursor->offset - size - cursor->cached_offset),
                                size);
    }
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)nb_cursor_u8(cursor) << (8 * i);
    return cursor->failed ? 0 : value;
}

static int64_t extend_sign(uint64_t value, size_t bits)
{
    uint64_t sign = UINT64_C(1) << (NB_MIN(bits, 64) - 1);
    return (int64_t)((value ^ sign) - sign);
}

int64_t nb_cursor_signed_le(struct nb_cursor *cursor, size_t size)
{
    assert(size > 0);
    return extend_sign(nb_cursor_le(cursor, size), 8 * size);
}

uint32_t nb_cursor_be(struct nb_cursor *cursor, size_t size)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | nb_cursor_u8(cursor);
    return cursor->failed ? 0 : value;
}

static uint64_t read_leb(struct nb_cursor *cursor, size_t *bits)
{
    uint64_t value = 0;
    for (*bits = 7; *bits <= 70; *bits += 7) {
        uint8_t byte = nb_cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << (*bits - 7);
        if (!(byte & 0x80))
            return cursor->failed ? 0 : value;
    }
    cursor->failed = true;
    return 0;
}

/* Most numbers take one byte, and a query reads millions of them. */
uint64_t nb_cursor_uleb(struct nb_cursor *cursor)
{
    const uint64_t at = cursor->offset - cursor->cached_offset;
    size_t bits;
    if (!cursor->failed && cursor->offset < cursor->end && at < cursor->cached_size &&
        cursor->cached[at] < 0x80) {
        cursor->offset++;
        return cursor->cached[at];
    }
    return read_leb(cursor, &bits);
}

int64_t nb_cursor_sleb(struct nb_cursor *cursor)
{
    size_t bits;
    uint64_t value = read_leb(cursor, &bits);
    return extend_sign(value, bits);
}
