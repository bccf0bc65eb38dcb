/* Writes a symbfile as a stream. It allocates nothing: the zstd context is the caller's.
 * The first failure is kept, so only the finish needs checking. */
#pragma once

#include "base/base.h"

#include <zstd.h>

struct nb_line {
    uint32_t offset; /* from the range's start; ascending */
    uint32_t number;
};

/* A piece of a function, or of a call that was inlined. A range comes before those inside it. */
struct nb_range {
    uint64_t start, length;
    uint32_t depth;
    const char *function;         /* all three are UTF-8 */
    const char *file, *call_file; /* may be NULL */
    uint32_t call_line;
    const struct nb_line *lines; /* for the parts that no deeper range covers */
    size_t line_count;
};

struct nb_symbfile_encoder {
    ZSTD_CCtx *zstd;
    bool (*write)(void *context, const void *bytes, size_t size);
    void *context;

    bool failed;
    uint64_t last_start;
    uint64_t count;
    size_t used;
    uint8_t buffer[2 * NB_KIB];
};

/* For an encoder with its first three fields set. It writes nothing yet. */
void nb_symbfile_begin(struct nb_symbfile_encoder *encoder);
void nb_symbfile_put(struct nb_symbfile_encoder *encoder, const struct nb_range *range);
NB_MUST_CHECK bool nb_symbfile_finish(struct nb_symbfile_encoder *encoder);
