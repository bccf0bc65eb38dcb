/* Reads a zlib stream at any offset of its contents. Going back starts the stream again, so that
 * costs time in proportion to the offset. zlib takes 40 KiB from the heap while the reader
 * is open. */
#pragma once

#include "base/cursor.h"

#define ZLIB_CONST
#include <zlib.h>

struct nb_zlib_reader {
    struct nb_source input;
    uint64_t start; /* of the stream, in `input` */
    z_stream stream;
    uint8_t buffer[1024];
};

/* Needs nb_zlib_reader_deinit, even if it fails. */
NB_MUST_CHECK bool nb_zlib_reader_init(struct nb_zlib_reader *reader, struct nb_source input,
                                       uint64_t start);
void nb_zlib_reader_deinit(struct nb_zlib_reader *reader);

/* The source keeps the pointer. */
struct nb_source nb_zlib_reader_source(struct nb_zlib_reader *reader);
