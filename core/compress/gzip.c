#include "compress/gzip.h"

#define GZIP_WRAPPER 16
#define LEVEL 4 /* half the time of the usual 6, for 2% more bytes */
#define WINDOW_BITS 12
#define MEMORY_LEVEL 5

static void *take(void *context, uInt count, uInt size)
{
    struct nb_arena *arena = context;
    return (uint64_t)count * size <= arena->left ? nb_arena_take(arena, (size_t)count * size)
                                                 : NULL;
}

/* All of it is taken back at once, when the next stream starts. */
static void give_back(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static void start_stream(struct nb_gzip *gzip, uint8_t *output, size_t capacity)
{
    gzip->unused = gzip->memory;
    gzip->stream = (z_stream){.zalloc = take, .zfree = give_back, .opaque = &gzip->unused};
    gzip->stream.next_out = output;
    gzip->stream.avail_out = (uInt)capacity;
}

void nb_gzip_init(struct nb_gzip *gzip, struct nb_arena *arena)
{
    gzip->memory = nb_arena_split(arena, NB_GZIP_MEMORY);
}

/* A failure here shows in the next call. */
void nb_gzip_begin(struct nb_gzip *gzip, uint8_t *output, size_t capacity)
{
    start_stream(gzip, output, capacity);
    deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WRAPPER + WINDOW_BITS, MEMORY_LEVEL,
                 Z_DEFAULT_STRATEGY);
}

bool nb_gzip_write(struct nb_gzip *gzip, const uint8_t *bytes, size_t size)
{
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    return size == 0 || (deflate(&gzip->stream, Z_NO_FLUSH) == Z_OK && gzip->stream.avail_in == 0);
}

bool nb_gzip_finish(struct nb_gzip *gzip, size_t *size)
{
    bool finished = deflate(&gzip->stream, Z_FINISH) == Z_STREAM_END;
    *size = gzip->stream.total_out;
    return finished;
}

static void run_to_sink(struct nb_gzip *gzip, int flush, nb_gzip_sink *sink, void *context)
{
    uint8_t piece[256];
    do {
        gzip->stream.next_out = piece;
        gzip->stream.avail_out = sizeof(piece);
        deflate(&gzip->stream, flush);
        sink(context, piece, sizeof(piece) - gzip->stream.avail_out);
    } while (gzip->stream.avail_out == 0);
    gzip->stream.next_out = NULL;
}

void nb_gzip_pour(struct nb_gzip *gzip, const uint8_t *bytes, size_t size, nb_gzip_sink *sink,
                  void *context)
{
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    run_to_sink(gzip, Z_NO_FLUSH, sink, context);
}

void nb_gzip_drain(struct nb_gzip *gzip, nb_gzip_sink *sink, void *context)
{
    run_to_sink(gzip, Z_FINISH, sink, context);
}

bool nb_gzip_expand(struct nb_gzip *gzip, const uint8_t *bytes, size_t size, uint8_t *output,
                    size_t capacity, size_t *output_size)
{
    start_stream(gzip, output, capacity);
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    bool finished = inflateInit2(&gzip->stream, GZIP_WRAPPER + MAX_WBITS) == Z_OK &&
                    inflate(&gzip->stream, Z_FINISH) == Z_STREAM_END;
    *output_size = gzip->stream.total_out;
    return finished;
}

void nb_gzip_open(struct nb_gzip *gzip, const uint8_t *bytes, size_t size)
{
    start_stream(gzip, NULL, 0);
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    inflateInit2(&gzip->stream, GZIP_WRAPPER + MAX_WBITS);
}

size_t nb_gzip_read(struct nb_gzip *gzip, uint8_t *output, size_t capacity)
{
    gzip->stream.next_out = output;
    gzip->stream.avail_out = (uInt)capacity;
    inflate(&gzip->stream, Z_NO_FLUSH);
    return capacity - gzip->stream.avail_out;
}
