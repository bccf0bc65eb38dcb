/* gzip through zlib, in the caller's memory. One stream is open at a time, in either direction. */
#pragma once

#include "base/arena.h"
#include "base/writer.h"

#define ZLIB_CONST
#include <zlib.h>

/* Enough for an 8 KiB history, which finds nearly all repeats. zlib's default takes 256 KiB. */
#define NB_GZIP_MEMORY (48 * NB_KIB)

struct nb_gzip {
    z_stream stream;
    struct nb_arena memory, unused;
    struct nb_writer input, *output;
    uint8_t buffer[1024]; /* producers write a byte at a time, and zlib has a cost for each call */
};

/* Takes NB_GZIP_MEMORY bytes. */
void nb_gzip_init(struct nb_gzip *gzip, struct nb_arena *arena);

/* Returns a writer that compresses into `output`. The finish is false if either writer failed. */
struct nb_writer *nb_gzip_begin(struct nb_gzip *gzip, struct nb_writer *output);
bool nb_gzip_finish(struct nb_gzip *gzip);

/* False if the input is malformed, or the output fails. */
bool nb_gzip_decompress(struct nb_gzip *gzip, const void *bytes, size_t size,
                        struct nb_writer *output);
