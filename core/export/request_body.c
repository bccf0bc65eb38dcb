#include "export/request_body.h"

size_t nb_request_body_overhead(enum nb_compression compression)
{
    return NB_GZIP_MEMORY + (compression == NB_COMPRESSION_ZSTD ? NB_ZSTD_MEMORY : 0);
}

void nb_request_body_init(struct nb_request_body *body, struct nb_arena *arena,
                          enum nb_compression compression)
{
    *body = (struct nb_request_body){.compression = compression};
    nb_gzip_init(&body->gzip, arena);
    if (compression == NB_COMPRESSION_ZSTD)
        body->zstd = nb_zstd_init(arena);
    body->gauge.capacity = (uint32_t)arena->left;
    body->buffer = nb_arena_take(arena, arena->left);
}

static bool run_zstd(struct nb_request_body *body, const uint8_t *bytes, size_t size,
                     ZSTD_EndDirective directive)
{
    ZSTD_inBuffer input = {bytes, size, 0};
    ZSTD_outBuffer output = {nb_request_body_bytes(body), body->limit, body->size};
    size_t left = ZSTD_compressStream2(body->zstd, &output, &input, directive);
    body->size = output.pos;
    return !ZSTD_isError(left) && input.pos == size && (directive != ZSTD_e_end || left == 0);
}

static bool take(void *context, const uint8_t *bytes, size_t size)
{
    struct nb_request_body *body = context;
    if (body->compression == NB_COMPRESSION_GZIP)
        return nb_gzip_write(&body->gzip, bytes, size);
    if (body->compression == NB_COMPRESSION_ZSTD)
        return run_zstd(body, bytes, size, ZSTD_e_continue);
    if (size > body->limit - body->size)
        return false;
    memcpy(nb_request_body_bytes(body) + body->size, bytes, size);
    body->size += size;
    return true;
}

static void begin(struct nb_request_body *body)
{
    body->size = 0;
    if (body->compression == NB_COMPRESSION_GZIP)
        nb_gzip_begin(&body->gzip, nb_request_body_bytes(body), body->limit);
    else if (body->compression == NB_COMPRESSION_ZSTD)
        ZSTD_CCtx_reset(body->zstd, ZSTD_reset_session_only);
}

static bool finish(struct nb_request_body *body)
{
    if (body->compression == NB_COMPRESSION_GZIP)
        return nb_gzip_finish(&body->gzip, &body->size);
    return body->compression == NB_COMPRESSION_NONE || run_zstd(body, NULL, 0, ZSTD_e_end);
}

bool nb_request_body_encode(struct nb_request_body *body, const struct nb_otlp_request *request,
                            size_t plain_limit, size_t limit)
{
    body->limit = NB_MIN(limit, body->gauge.capacity - NB_GRPC_PREFIX_SIZE);
    begin(body);
    body->plain_size = nb_otlp_encode(request, (struct nb_otlp_output){take, body, plain_limit});
    if (body->plain_size == 0 || !finish(body))
        return false;
    nb_gauge_note(&body->gauge, NB_GRPC_PREFIX_SIZE + body->size);
    return true;
}
