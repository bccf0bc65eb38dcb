#include "symbfile/encoder.h"

#include "base/protobuf.h"
#include "symbfile/format.h"

static void put_offsets(pb_ostream_t *stream, const void *message)
{
    const struct nb_range *range = message;
    for (size_t i = 0; i < range->line_count; i++)
        pb_encode_varint(stream, range->lines[i].offset - (i ? range->lines[i - 1].offset : 0));
}

static void put_line_numbers(pb_ostream_t *stream, const void *message)
{
    const struct nb_range *range = message;
    for (size_t i = 0; i < range->line_count; i++)
        pb_encode_varint(stream, range->lines[i].number);
}

static void put_lines(pb_ostream_t *stream, const void *range)
{
    nb_protobuf_message(stream, NB_FIELD_OFFSETS, put_offsets, range);
    nb_protobuf_message(stream, NB_FIELD_NUMBERS, put_line_numbers, range);
}

static void put_range(pb_ostream_t *stream, const struct nb_symbfile_encoder *encoder,
                      const struct nb_range *range)
{
    if (encoder->count == 0) {
        nb_protobuf_number(stream, NB_FIELD_START, range->start);
    } else {
        pb_encode_tag(stream, PB_WT_VARINT, NB_FIELD_START_DELTA);
        pb_encode_svarint(stream, (int64_t)(range->start - encoder->last_start));
    }
    if (range->length)
        nb_protobuf_number(stream, NB_FIELD_LENGTH, range->length);
    nb_protobuf_text(stream, NB_FIELD_FUNCTION, range->function);
    if (range->file)
        nb_protobuf_text(stream, NB_FIELD_FILE, range->file);
    if (range->call_line)
        nb_protobuf_number(stream, NB_FIELD_CALL_LINE, range->call_line);
    if (range->call_file)
        nb_protobuf_text(stream, NB_FIELD_CALL_FILE, range->call_file);
    if (range->depth)
        nb_protobuf_number(stream, NB_FIELD_DEPTH, range->depth);
    if (range->line_count > 0)
        nb_protobuf_message(stream, NB_FIELD_LINES, put_lines, range);
}

void nb_symbfile_begin(struct nb_symbfile_encoder *encoder, struct nb_writer *output)
{
    struct nb_writer *plain = nb_zstd_begin(&encoder->zstd, output);
    encoder->count = 0;
    nb_writer_text(plain, NB_SYMBFILE_MAGIC);
    nb_writer_uleb(plain, 0); /* the header has no body */
    nb_writer_uleb(plain, NB_SYMBFILE_HEADER);
}

void nb_symbfile_put(struct nb_symbfile_encoder *encoder, const struct nb_range *range)
{
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    pb_ostream_t stream = nb_protobuf_stream(&encoder->zstd.input, SIZE_MAX);
    put_range(&sizing, encoder, range);
    pb_encode_varint(&stream, sizing.bytes_written);
    pb_encode_varint(&stream, NB_SYMBFILE_RANGE);
    put_range(&stream, encoder, range);
    encoder->last_start = range->start;
    encoder->count++;
}

bool nb_symbfile_finish(struct nb_symbfile_encoder *encoder)
{
    return nb_zstd_finish(&encoder->zstd);
}
