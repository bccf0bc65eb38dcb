#include "compress/zlib_reader.h"

bool nb_zlib_reader_init(struct nb_zlib_reader *reader, struct nb_source input, uint64_t start)
{
    *reader = (struct nb_zlib_reader){input, .start = start};
    return inflateInit(&reader->stream) == Z_OK;
}

void nb_zlib_reader_deinit(struct nb_zlib_reader *reader)
{
    inflateEnd(&reader->stream);
}

static size_t read_next(struct nb_zlib_reader *reader, void *bytes, size_t size)
{
    z_stream *stream = &reader->stream;
    stream->next_out = bytes;
    stream->avail_out = (uInt)size;
    for (int status = Z_OK; status == Z_OK && stream->avail_out > 0;
         status = inflate(stream, Z_NO_FLUSH)) {
        if (stream->avail_in > 0)
            continue;
        stream->next_in = reader->buffer;
        stream->avail_in =
            (uInt)reader->input.read(reader->input.context, reader->start + stream->total_in,
                                     reader->buffer, sizeof(reader->buffer));
    }
    return size - stream->avail_out;
}

static size_t read_at(const void *context, uint64_t offset, void *bytes, size_t size)
{
    struct nb_zlib_reader *reader = (struct nb_zlib_reader *)context;
    z_stream *stream = &reader->stream;
    if (offset < stream->total_out) {
        inflateReset(stream);
        stream->avail_in = 0;
    }
    while (stream->total_out < offset) {
        if (read_next(reader, bytes, (size_t)NB_MIN(size, offset - stream->total_out)) == 0)
            return 0;
    }
    return read_next(reader, bytes, size);
}

struct nb_source nb_zlib_reader_source(struct nb_zlib_reader *reader)
{
    return (struct nb_source){read_at, reader};
}
