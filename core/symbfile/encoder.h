/* Writes a symbfile as a stream, through a compressor that the caller owns. The first failure is
 * kept in the output, so only the finish needs checking. */
#pragma once

#include "compress/zstd.h"

struct nb_line {
    uint32_t offset; /* from the range's start; ascending */
    uint32_t number;
};

/* A piece of a function, or of a call that was inlined. A range comes before those inside it. */
struct nb_range {
    uint64_t start, length;
    uint32_t depth;
    const char *function;         /* all three strings are UTF-8 */
    const char *file, *call_file; /* may be NULL */
    uint32_t call_line;
    const struct nb_line *lines; /* for the parts that no deeper range covers */
    size_t line_count;
};

struct nb_symbfile_encoder {
    struct nb_zstd zstd; /* the caller initializes this */
    uint64_t last_start;
    uint64_t count; /* of ranges */
};

/* Starts a symbfile. Nothing is written to `output` until later calls. */
void nb_symbfile_begin(struct nb_symbfile_encoder *encoder, struct nb_writer *output);
void nb_symbfile_put(struct nb_symbfile_encoder *encoder, const struct nb_range *range);
bool nb_symbfile_finish(struct nb_symbfile_encoder *encoder);
