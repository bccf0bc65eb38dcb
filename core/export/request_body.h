/* The body of the one request that is being sent: a profile, encoded and compressed. */
#pragma once

#include "compress/gzip.h"
#include "compress/zstd.h"
#include "export/config.h"
#include "net/grpc.h"

struct nb_request_body {
    enum nb_compression compression;
    struct nb_gzip gzip;
    ZSTD_CCtx *zstd;
    uint8_t *buffer;       /* it starts with room for gRPC's prefix */
    struct nb_gauge gauge; /* an overflow is a profile that had to be made smaller */
    size_t size, plain_size;
    size_t limit; /* while it is being written */
};

/* The memory that it needs, beside its buffer. */
size_t nb_request_body_overhead(enum nb_compression compression);

/* Takes all of the arena. `compression` may be lowered afterwards. */
void nb_request_body_init(struct nb_request_body *body, struct nb_arena *arena,
                          enum nb_compression compression);

/* False if it would pass either limit, or the buffer's size. */
NB_MUST_CHECK bool nb_request_body_encode(struct nb_request_body *body,
                                          const struct nb_otlp_request *request, size_t plain_limit,
                                          size_t limit);

static inline uint8_t *nb_request_body_bytes(const struct nb_request_body *body)
{
    return body->buffer + NB_GRPC_PREFIX_SIZE;
}
