/* A zstd compressor in the caller's memory. A decompressor would take as much again. */
#pragma once

#include "base/arena.h"

#include <zstd.h>

/* With an 8 KiB history, and the fastest search. zstd's default would take 3.7 MB. */
#define NB_ZSTD_MEMORY (88 * NB_KIB)

/* Takes NB_ZSTD_MEMORY bytes. Start each stream with ZSTD_CCtx_reset(ZSTD_reset_session_only). */
ZSTD_CCtx *nb_zstd_init(struct nb_arena *arena);

/* Finds the contents of a frame that holds them as they are, as one of a few bytes does. */
bool nb_zstd_unwrap(const uint8_t **bytes, size_t *size);
