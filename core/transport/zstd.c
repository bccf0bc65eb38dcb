#define ZSTD_STATIC_LINKING_ONLY
#include "transport/zstd.h"

#include <assert.h>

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
