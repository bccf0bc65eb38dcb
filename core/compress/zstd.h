/* Every set-up of zstd: a stream in the caller's memory, single blocks in the caller's memory, and
 * streams on the heap for the symbol server. */
#pragma once

#include "base/arena.h"
#include "base/writer.h"

#include <zstd.h>

/* ---- A compressed stream ---- */

/* Enough for an 8 KiB history and the fastest search. zstd's default would take 3.7 MB. */
#define NB_ZSTD_MEMORY (88 * NB_KIB)

/* The most output that a write of under 8 KiB, or the finish, can produce: about one block. */
#define NB_ZSTD_BURST_SIZE (9 * NB_KIB)

struct nb_zstd {
    ZSTD_CCtx *context;
    struct nb_writer input, *output;
    uint8_t buffer[256];
};

/* Takes NB_ZSTD_MEMORY bytes. */
void nb_zstd_init(struct nb_zstd *zstd, struct nb_arena *arena);

/* Returns a writer that compresses into `output`. The finish is false if either writer failed. */
struct nb_writer *nb_zstd_begin(struct nb_zstd *zstd, struct nb_writer *output);
bool nb_zstd_finish(struct nb_zstd *zstd);

/* Narrows `bytes` and `size` to the contents of a zstd frame that is stored uncompressed, as a
 * frame of a few bytes is. This saves the memory of a decompressor. False for any other frame. */
bool nb_zstd_unwrap(const uint8_t **bytes, size_t *size);

/* ---- Blocks of up to 16 KiB. One workspace serves both directions. ---- */

size_t nb_zstd_workspace_size(void);

/* Each appends to the output's buffer without draining it, and is false if the result won't fit. */
bool nb_zstd_compress_block(void *workspace, const void *bytes, size_t size,
                            struct nb_writer *output);
bool nb_zstd_decompress_block(void *workspace, const void *bytes, size_t size,
                              struct nb_writer *output);

/* ---- On the heap, for the symbol server. Returns NULL if there is no memory. ---- */

ZSTD_CCtx *nb_zstd_new_compressor(int level);
ZSTD_DCtx *nb_zstd_new_decompressor(int window_log_limit);
