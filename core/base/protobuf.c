#include "base/protobuf.h"

static bool pass_to_writer(pb_ostream_t *stream, const pb_byte_t *bytes, size_t size)
{
    struct nb_writer *writer = stream->state;
    nb_writer_put(writer, bytes, size);
    return !writer->failed;
}

pb_ostream_t nb_protobuf_stream(struct nb_writer *writer, size_t limit_bytes)
{
    return (pb_ostream_t){.callback = pass_to_writer, .state = writer, .max_size = limit_bytes};
}

void nb_protobuf_number(pb_ostream_t *stream, uint32_t field, uint64_t value)
{
    pb_encode_tag(stream, PB_WT_VARINT, field);
    pb_encode_varint(stream, value);
}

void nb_protobuf_text(pb_ostream_t *stream, uint32_t field, const char *text)
{
    pb_encode_tag(stream, PB_WT_STRING, field);
    pb_encode_string(stream, (const pb_byte_t *)text, strlen(text));
}

void nb_protobuf_message(pb_ostream_t *stream, uint32_t field, nb_protobuf_fields *write,
                         const void *message)
{
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    write(&sizing, message);
    pb_encode_tag(stream, PB_WT_STRING, field);
    pb_encode_varint(stream, sizing.bytes_written);
    write(stream, message);
}
