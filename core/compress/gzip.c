#include "compress/gzip.h"

#define GZIP_WRAPPER 16 /* added to zlib's windowBits, this selects the gzip format */
#define LEVEL 4 /* with the limits below, 60% of the time of the usual 6, for 1% more bytes */
#define WINDOW_BITS 13
#define MEMORY_LEVEL 4 /* this makes short blocks, whose codes follow a request's unlike tables */

/* For deflateTune: level 4's short search, but one that does not stop at a short match, since
 * stacks repeat at length. */
#define SEARCH_LIMITS 8, 16, 258, 16

static void *zlib_alloc(void *context, uInt count, uInt size)
{
    struct nb_arena *arena = context;
    return (uint64_t)count * size <= arena->left ? nb_arena_take(arena, (size_t)count * size)
                                                 : NULL;
}

/* Does nothing: the whole arena is reused when the next stream starts. */
static void zlib_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static void start_stream(struct nb_gzip *gzip, struct nb_writer *output)
{
    gzip->unused = gzip->memory;
    gzip->stream = (z_stream){.zalloc = zlib_alloc, .zfree = zlib_free, .opaque = &gzip->unused};
    gzip->output = output;
}

/* Calls deflate or inflate until it leaves some of the output's buffer unused. */
static int run(struct nb_gzip *gzip, int (*code)(z_stream *, int), int flush, const void *bytes,
               size_t size)
{
    struct nb_writer *output = gzip->output;
    int result;
    gzip->stream.next_in = bytes;
    gzip->stream.avail_in = (uInt)size;
    do {
        const size_t room = nb_writer_make_room(output);
        gzip->stream.next_out = output->bytes + output->size;
        gzip->stream.avail_out = (uInt)room;
        result = code(&gzip->stream, flush);
        output->size += room - gzip->stream.avail_out;
    } while (result == Z_OK && gzip->stream.avail_out == 0 && !output->failed);
    return result;
}

static bool compress_bytes(void *context, const void *bytes, size_t size)
{
    struct nb_gzip *gzip = context;
    run(gzip, deflate, Z_NO_FLUSH, bytes, size);
    return gzip->stream.avail_in == 0 && !gzip->output->failed;
}

void nb_gzip_init(struct nb_gzip *gzip, struct nb_arena *arena)
{
    gzip->memory = nb_arena_split(arena, NB_GZIP_MEMORY);
}

/* If deflateInit2 fails, so does the first call of deflate. */
struct nb_writer *nb_gzip_begin(struct nb_gzip *gzip, struct nb_writer *output)
{
    start_stream(gzip, output);
    deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WRAPPER + WINDOW_BITS, MEMORY_LEVEL,
                 Z_DEFAULT_STRATEGY);
    deflateTune(&gzip->stream, SEARCH_LIMITS);
    gzip->input = nb_writer_to(compress_bytes, gzip, gzip->buffer, sizeof(gzip->buffer));
    return &gzip->input;
}

bool nb_gzip_finish(struct nb_gzip *gzip)
{
    gzip->output->failed |=
        !nb_writer_flush(&gzip->input) || run(gzip, deflate, Z_FINISH, NULL, 0) != Z_STREAM_END;
    return !gzip->output->failed;
}

bool nb_gzip_decompress(struct nb_gzip *gzip, const void *bytes, size_t size,
                        struct nb_writer *output)
{
    start_stream(gzip, output);
    return inflateInit2(&gzip->stream, GZIP_WRAPPER + MAX_WBITS) == Z_OK &&
           run(gzip, inflate, Z_NO_FLUSH, bytes, size) == Z_STREAM_END;
}
