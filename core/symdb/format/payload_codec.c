#include "symdb/format/payload_codec.h"

#include "compress/zstd.h"

/* In bytes. A smaller payload never shrinks by as much as the compressor's header costs. */
#define LEAST_COMPRESSED_SIZE 48

size_t nb_codec_size(void)
{
    return nb_round_up(sizeof(struct nb_codec), NB_ARENA_ALIGN) +
           nb_round_up(NB_RECORD_SIZE_LIMIT, NB_ARENA_ALIGN) +
           nb_round_up(nb_zstd_workspace_size(), NB_ARENA_ALIGN);
}

struct nb_codec *nb_codec_new(struct nb_arena *arena)
{
    struct nb_codec *codec = nb_arena_take(arena, sizeof(*codec));
    codec->stored = nb_arena_take(arena, NB_RECORD_SIZE_LIMIT);
    codec->compress = nb_zstd_compress_block;
    codec->decompress = nb_zstd_decompress_block;
    codec->state = nb_arena_take(arena, nb_zstd_workspace_size());
    return codec;
}

static bool gzip_compress(void *gzip, const void *bytes, size_t size, struct nb_writer *output)
{
    nb_writer_put(nb_gzip_begin(gzip, output), bytes, size);
    return nb_gzip_finish(gzip);
}

static bool gzip_decompress(void *gzip, const void *bytes, size_t size, struct nb_writer *output)
{
    return nb_gzip_decompress(gzip, bytes, size, output);
}

struct nb_codec *nb_codec_new_for_ram(struct nb_arena *arena, struct nb_gzip *gzip)
{
    struct nb_codec *codec = nb_arena_take(arena, sizeof(*codec));
    codec->compress = gzip_compress;
    codec->decompress = gzip_decompress;
    codec->state = gzip;
    return codec;
}

void nb_codec_put_record(struct nb_codec *codec, const struct nb_segment *segment,
                         struct nb_record *record, size_t payload_size, struct nb_writer *output)
{
    if (output->size + payload_size > NB_PAYLOAD_LIMIT)
        nb_writer_flush(output);
    const size_t room = output->capacity - output->size;
    output->failed |= room < NB_HEAD_LIMIT + NB_CHECKSUM_SIZE;
    if (output->failed)
        return;

    /* The head's size depends on the payload's, so compress past the largest head, then move. */
    struct nb_writer packed = nb_writer_over(output->bytes + output->size + NB_HEAD_LIMIT,
                                             NB_MIN(payload_size, room - NB_HEAD_LIMIT));
    record->is_compressed = payload_size >= LEAST_COMPRESSED_SIZE &&
                            codec->compress(codec->state, codec->plain, payload_size, &packed);
    const uint8_t *payload = record->is_compressed ? packed.bytes : codec->plain;
    const size_t size = record->is_compressed ? packed.size : payload_size;
    nb_record_put_head(record, segment, size, output);
    const uint32_t checksum = nb_record_checksum(segment, record->payload, payload, size);
    nb_writer_put(output, payload, size);
    nb_writer_le(output, checksum, NB_CHECKSUM_SIZE);
}
