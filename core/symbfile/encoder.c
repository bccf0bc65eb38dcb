#include "symbfile/encoder.h"

#include "symbfile/format.h"

#include <pb_encode.h>
#include <string.h>

static void compress(struct nb_symbfile_encoder *encoder, ZSTD_EndDirective directive)
{
    uint8_t bytes[2 * NB_KIB];
    ZSTD_inBuffer input = {encoder->buffer, encoder->used, 0};
    for (bool done = false; !done && !encoder->failed;) {
        ZSTD_outBuffer output = {bytes, sizeof(bytes), 0};
        size_t left = ZSTD_compressStream2(encoder->zstd, &output, &input, directive);
        encoder->failed = ZSTD_isError(left) ||
                          (output.pos > 0 && !encoder->write(encoder->context, bytes, output.pos));
        done = directive == ZSTD_e_end ? left == 0 : input.pos == input.size;
    }
    encoder->used = 0;
}

static bool take(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    struct nb_symbfile_encoder *encoder = stream->state;
    for (size_t part; size > 0; bytes += part, size -= part) {
        part = NB_MIN(size, sizeof(encoder->buffer) - encoder->used);
        memcpy(encoder->buffer + encoder->used, bytes, part);
        encoder->used += part;
        if (encoder->used == sizeof(encoder->buffer))
            compress(encoder, ZSTD_e_continue);
    }
    return true;
}

static pb_ostream_t stream_of(struct nb_symbfile_encoder *encoder)
{
    return (pb_ostream_t){.callback = take, .state = encoder, .max_size = SIZE_MAX};
}

/* ---- The fields. Neither kind of stream can fail. ---- */

static void put_number(pb_ostream_t *stream, uint32_t field, uint64_t value)
{
    if (value != 0 && pb_encode_tag(stream, PB_WT_VARINT, field))
        pb_encode_varint(stream, value);
}

static void put_text(pb_ostream_t *stream, uint32_t field, const char *text)
{
    if (text && pb_encode_tag(stream, PB_WT_STRING, field))
        pb_encode_string(stream, (const pb_byte_t *)text, strlen(text));
}

typedef void part_writer(pb_ostream_t *stream, const struct nb_range *range);

static void put_nested(pb_ostream_t *stream, uint32_t field, part_writer *write,
                       const struct nb_range *range)
{
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    write(&sizing, range);
    pb_encode_tag(stream, PB_WT_STRING, field);
    pb_encode_varint(stream, sizing.bytes_written);
    write(stream, range);
}

static void put_offsets(pb_ostream_t *stream, const struct nb_range *range)
{
    for (size_t i = 0; i < range->line_count; i++)
        pb_encode_varint(stream, range->lines[i].offset - (i ? range->lines[i - 1].offset : 0));
}

static void put_numbers(pb_ostream_t *stream, const struct nb_range *range)
{
    for (size_t i = 0; i < range->line_count; i++)
        pb_encode_varint(stream, range->lines[i].number);
}

static void put_lines(pb_ostream_t *stream, const struct nb_range *range)
{
    put_nested(stream, NB_FIELD_OFFSETS, put_offsets, range);
    put_nested(stream, NB_FIELD_NUMBERS, put_numbers, range);
}

static void put_range(pb_ostream_t *stream, const struct nb_symbfile_encoder *encoder,
                      const struct nb_range *range)
{
    bool is_first = encoder->count == 0;
    pb_encode_tag(stream, PB_WT_VARINT, is_first ? NB_FIELD_START : NB_FIELD_START_DELTA);
    if (is_first)
        pb_encode_varint(stream, range->start);
    else
        pb_encode_svarint(stream, (int64_t)(range->start - encoder->last_start));
    put_number(stream, NB_FIELD_LENGTH, range->length);
    put_text(stream, NB_FIELD_FUNCTION, range->function);
    put_text(stream, NB_FIELD_FILE, range->file);
    put_number(stream, NB_FIELD_CALL_LINE, range->call_line);
    put_text(stream, NB_FIELD_CALL_FILE, range->call_file);
    put_number(stream, NB_FIELD_DEPTH, range->depth);
    if (range->line_count > 0)
        put_nested(stream, NB_FIELD_LINES, put_lines, range);
}

/* ---- The file ---- */

void nb_symbfile_begin(struct nb_symbfile_encoder *encoder)
{
    const pb_byte_t header[] = {0, NB_RECORD_HEADER};
    pb_ostream_t stream = stream_of(encoder);
    encoder->failed = ZSTD_isError(ZSTD_CCtx_reset(encoder->zstd, ZSTD_reset_session_only));
    encoder->count = encoder->used = 0;
    pb_write(&stream, (const pb_byte_t *)NB_SYMBFILE_MAGIC, strlen(NB_SYMBFILE_MAGIC));
    pb_write(&stream, header, sizeof(header));
}

void nb_symbfile_put(struct nb_symbfile_encoder *encoder, const struct nb_range *range)
{
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    pb_ostream_t stream = stream_of(encoder);
    put_range(&sizing, encoder, range);
    pb_encode_varint(&stream, sizing.bytes_written);
    pb_encode_varint(&stream, NB_RECORD_RANGE);
    put_range(&stream, encoder, range);
    encoder->last_start = range->start;
    encoder->count++;
}

bool nb_symbfile_finish(struct nb_symbfile_encoder *encoder)
{
    compress(encoder, ZSTD_e_end);
    return !encoder->failed;
}
