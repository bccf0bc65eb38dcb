#define ZSTD_STATIC_LINKING_ONLY
#include "compress/zstd.h"

#include "base/cursor.h"

#include <assert.h>

/* In a frame's descriptor, and a block's header; from RFC 8878. */
#define SINGLE_SEGMENT 0x20
#define DICTIONARY_FLAGS 0x03
#define LAST_RAW_BLOCK 1

ZSTD_CCtx *nb_zstd_init(struct nb_arena *arena)
{
    ZSTD_CCtx *zstd = ZSTD_initStaticCCtx(nb_arena_take(arena, NB_ZSTD_MEMORY), NB_ZSTD_MEMORY);
    assert(zstd);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_strategy, ZSTD_fast);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, 13);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, 11);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, 5);
    return zstd;
}

bool nb_zstd_unwrap(const uint8_t **bytes, size_t *size)
{
    struct nb_cursor frame = nb_cursor_over(*bytes, *size);
    uint64_t magic = nb_cursor_le(&frame, 4);
    uint8_t descriptor = nb_cursor_u8(&frame);
    unsigned size_flag = descriptor >> 6;
    /* The window's size takes a byte unless there is one segment, whose own size takes at least
     * one. */
    nb_cursor_skip(&frame, size_flag == 0 ? 1 : (1U << size_flag) + !(descriptor & SINGLE_SEGMENT));
    uint64_t block = nb_cursor_le(&frame, 3);
    const uint8_t *contents = nb_cursor_view(&frame, block >> 3);
    if (!contents || magic != ZSTD_MAGICNUMBER || descriptor & DICTIONARY_FLAGS ||
        (block & 7) != LAST_RAW_BLOCK)
        return false;
    *bytes = contents;
    *size = (size_t)(block >> 3);
    return true;
}
