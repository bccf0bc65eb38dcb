/* gzip through zlib, in the caller's memory. One stream at a time, in either direction. */
#pragma once

#include "base/arena.h"

#define ZLIB_CONST
#include <zlib.h>

/* A 4 KiB history finds nearly all that a profile repeats; zlib's default would take 256 KiB. */
#define NB_GZIP_MEMORY (48 * NB_KIB)

struct nb_gzip {
    z_stream stream;
    struct nb_arena memory, unused;
};

/* Takes NB_GZIP_MEMORY bytes. */
void nb_gzip_init(struct nb_gzip *gzip, struct nb_arena *arena);

/* Compresses into `output`. The last two are false once that is full. */
void nb_gzip_begin(struct nb_gzip *gzip, uint8_t *output, size_t capacity);
NB_MUST_CHECK bool nb_gzip_write(struct nb_gzip *gzip, const uint8_t *bytes, size_t size);
NB_MUST_CHECK bool nb_gzip_finish(struct nb_gzip *gzip, size_t *size);

/* In place of those two, for a result of any size, which goes to `sink` in pieces. */
typedef void nb_gzip_sink(void *context, const uint8_t *bytes, size_t size);
void nb_gzip_pour(struct nb_gzip *gzip, const uint8_t *bytes, size_t size, nb_gzip_sink *sink,
                  void *context);
void nb_gzip_drain(struct nb_gzip *gzip, nb_gzip_sink *sink, void *context);

/* False if the input is malformed, or the result does not fit. */
NB_MUST_CHECK bool nb_gzip_expand(struct nb_gzip *gzip, const uint8_t *bytes, size_t size,
                                  uint8_t *output, size_t capacity, size_t *output_size);

/* Expands a stream of our own making, a piece at a time. A read returns 0 at the end. */
void nb_gzip_open(struct nb_gzip *gzip, const uint8_t *bytes, size_t size);
size_t nb_gzip_read(struct nb_gzip *gzip, uint8_t *output, size_t capacity);
