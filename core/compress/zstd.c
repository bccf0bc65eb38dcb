#define ZSTD_STATIC_LINKING_ONLY
#include "compress/zstd.h"

#include "base/cursor.h"

#include <assert.h>

/* Bits of a zstd frame's descriptor and of a block's header, from RFC 8878. */
#define SINGLE_SEGMENT 0x20
#define DICTIONARY_FLAGS 0x03
#define LAST_RAW_BLOCK 1

/* A stream differs from a block only in its smaller hash table, of 2^11 entries. */
#define STREAM_HASH_LOG 11
static const ZSTD_compressionParameters for_blocks = {.windowLog = 13,
                                                      .chainLog = 6,
                                                      .hashLog = 12,
                                                      .searchLog = 1,
                                                      .minMatch = 5,
                                                      .strategy = ZSTD_fast};

static ZSTD_CCtx *set_up(void *memory, size_t size, unsigned hash_log)
{
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(memory, size);
    assert(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_strategy, (int)for_blocks.strategy);
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, (int)for_blocks.windowLog);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, (int)for_blocks.minMatch);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, (int)hash_log);
    return context;
}

/* ---- A compressed stream ---- */

void nb_zstd_init(struct nb_zstd *zstd, struct nb_arena *arena)
{
    zstd->context = set_up(nb_arena_take(arena, NB_ZSTD_MEMORY), NB_ZSTD_MEMORY, STREAM_HASH_LOG);
}

static bool run(struct nb_zstd *zstd, const void *bytes, size_t size, ZSTD_EndDirective directive)
{
    struct nb_writer *output = zstd->output;
    ZSTD_inBuffer input = {bytes, size, 0};
    while (nb_writer_make_room(output) > 0) {
        ZSTD_outBuffer buffer = {output->bytes, output->capacity, output->size};
        const size_t left = ZSTD_compressStream2(zstd->context, &buffer, &input, directive);
        output->size = buffer.pos;
        output->failed |= ZSTD_isError(left);
        if (directive == ZSTD_e_end ? left == 0 : input.pos == size)
            break;
    }
    return !output->failed;
}

static bool compress_bytes(void *zstd, const void *bytes, size_t size)
{
    return run(zstd, bytes, size, ZSTD_e_continue);
}

struct nb_writer *nb_zstd_begin(struct nb_zstd *zstd, struct nb_writer *output)
{
    ZSTD_CCtx_reset(zstd->context, ZSTD_reset_session_only);
    zstd->output = output;
    zstd->input = nb_writer_to(compress_bytes, zstd, zstd->buffer, sizeof(zstd->buffer));
    return &zstd->input;
}

bool nb_zstd_finish(struct nb_zstd *zstd)
{
    return nb_writer_flush(&zstd->input) && run(zstd, NULL, 0, ZSTD_e_end);
}

bool nb_zstd_unwrap(const uint8_t **bytes, size_t *size)
{
    struct nb_cursor frame = nb_cursor_over(*bytes, *size);
    uint64_t magic = nb_cursor_le(&frame, 4);
    uint8_t descriptor = nb_cursor_u8(&frame);
    unsigned size_flag = descriptor >> 6;
    /* Skips the window descriptor and the content size (RFC 8878, section 3.1.1.1). */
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

/* ---- Blocks ---- */

size_t nb_zstd_workspace_size(void)
{
    return NB_MAX(ZSTD_estimateCCtxSize_usingCParams(for_blocks), ZSTD_estimateDCtxSize());
}

static bool advance(struct nb_writer *output, size_t result)
{
    output->size += ZSTD_isError(result) ? 0 : result;
    return !ZSTD_isError(result);
}

bool nb_zstd_compress_block(void *workspace, const void *bytes, size_t size,
                            struct nb_writer *output)
{
    ZSTD_CCtx *context = set_up(workspace, nb_zstd_workspace_size(), for_blocks.hashLog);
    return advance(output, ZSTD_compress2(context, output->bytes + output->size,
                                          output->capacity - output->size, bytes, size));
}

bool nb_zstd_decompress_block(void *workspace, const void *bytes, size_t size,
                              struct nb_writer *output)
{
    ZSTD_DCtx *context = ZSTD_initStaticDCtx(workspace, nb_zstd_workspace_size());
    return advance(output, ZSTD_decompressDCtx(context, output->bytes + output->size,
                                               output->capacity - output->size, bytes, size));
}

/* ---- On the heap ---- */

ZSTD_CCtx *nb_zstd_new_compressor(int level)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (context)
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    return context;
}

ZSTD_DCtx *nb_zstd_new_decompressor(int window_log_limit)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (context)
        ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, window_log_limit);
    return context;
}
