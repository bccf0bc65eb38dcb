#define ZSTD_STATIC_LINKING_ONLY
#include "symdb/codec.h"

#include <zstd.h>

/* Less than this never gains what a frame's own header costs. */
#define WORTH_COMPRESSING 48

static const ZSTD_compressionParameters search = {.windowLog = 13,
                                                  .chainLog = 6,
                                                  .hashLog = 12,
                                                  .searchLog = 1,
                                                  .minMatch = 5,
                                                  .strategy = ZSTD_fast};

static size_t workspace_size(void)
{
    return NB_MAX(ZSTD_estimateCCtxSize_usingCParams(search), ZSTD_estimateDCtxSize());
}

size_t nb_codec_size(void)
{
    return nb_round_up(sizeof(struct nb_codec), NB_ARENA_ALIGN) +
           nb_round_up(workspace_size(), NB_ARENA_ALIGN);
}

struct nb_codec *nb_codec_new(struct nb_arena *arena)
{
    struct nb_codec *codec = nb_arena_take(arena, sizeof(*codec));
    codec->workspace_size = workspace_size();
    codec->workspace = nb_arena_take(arena, codec->workspace_size);
    return codec;
}

size_t nb_codec_compress(struct nb_codec *codec, size_t size, uint8_t *output)
{
    if (size < WORTH_COMPRESSING)
        return 0;
    ZSTD_CCtx *zstd = ZSTD_initStaticCCtx(codec->workspace, codec->workspace_size);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_strategy, (int)search.strategy);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_windowLog, (int)search.windowLog);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, (int)search.hashLog);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, (int)search.minMatch);
    size_t result = ZSTD_compress2(zstd, output, size - 1, codec->plain, size);
    return ZSTD_isError(result) ? 0 : result;
}

size_t nb_codec_expand(struct nb_codec *codec, size_t size)
{
    ZSTD_DCtx *zstd = ZSTD_initStaticDCtx(codec->workspace, codec->workspace_size);
    size_t result =
        ZSTD_decompressDCtx(zstd, codec->plain, sizeof(codec->plain), codec->stored, size);
    return ZSTD_isError(result) ? 0 : result;
}
