/* The one way to produce bytes. A writer collects them in a buffer that the caller owns. When the
 * buffer is full, the writer's `drain` takes the bytes to a file, a socket or a compressor. A
 * writer with no `drain` only fills its buffer.
 *
 * The first failure sets `failed`, which stays set, so a caller checks once, at the end. */
#pragma once

#include "base/base.h"

#include <string.h>

/* Consumes all of the bytes, or returns false. */
typedef bool nb_drain(void *context, const void *bytes, size_t size);

struct nb_writer {
    uint8_t *bytes;
    size_t capacity, size;
    nb_drain *drain; /* or NULL */
    void *context;
    uint64_t drained; /* the bytes that came before those in the buffer */
    bool failed;
};

static inline struct nb_writer nb_writer_over(void *bytes, size_t capacity)
{
    return (struct nb_writer){.bytes = bytes, .capacity = capacity};
}

static inline struct nb_writer nb_writer_to(nb_drain *drain, void *context, void *bytes,
                                            size_t capacity)
{
    return (struct nb_writer){bytes, capacity, .drain = drain, .context = context};
}

/* How many bytes have been written in all. */
static inline uint64_t nb_writer_offset(const struct nb_writer *writer)
{
    return writer->drained + writer->size;
}

/* Drains the buffer, if the writer has a drain. Returns whether all has gone well so far. */
bool nb_writer_flush(struct nb_writer *writer);

/* Returns how many bytes the buffer has room for, after draining it if it is full. A result of 0
 * fails the writer. This is for a producer that writes into the buffer itself. */
size_t nb_writer_make_room(struct nb_writer *writer);

/* Appends bytes, which may come from further on in the writer's own buffer. */
void nb_writer_put(struct nb_writer *writer, const void *bytes, size_t size);

/* nb_writer_text leaves out the terminator, and nb_writer_string writes it. */
void nb_writer_text(struct nb_writer *writer, const char *text);
void nb_writer_string(struct nb_writer *writer, const char *text);

/* The result may have at most 255 bytes. */
NB_PRINTF(2, 3) void nb_writer_format(struct nb_writer *writer, const char *format, ...);

/* These write a number in `size` little-endian bytes, and in unsigned LEB128. */
void nb_writer_le(struct nb_writer *writer, uint64_t number, size_t size);
void nb_writer_uleb(struct nb_writer *writer, uint64_t number);
