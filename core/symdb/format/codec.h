/* Compresses and expands the records' payloads, and holds the buffers that they pass through. A
 * writer and a reader on one thread share a codec, so what its buffers hold lasts only until the
 * other's next call. */
#pragma once

#include "compress/gzip.h"
#include "symdb/format/record.h"

/* Room for the largest record. */
#define NB_RECORD_SIZE_LIMIT (NB_HEAD_LIMIT + NB_PAYLOAD_LIMIT + NB_CHECKSUM_SIZE)

typedef bool nb_codec_fn(void *state, const void *bytes, size_t size, struct nb_writer *output);

struct nb_codec {
    uint8_t plain[NB_PAYLOAD_LIMIT];
    uint8_t *stored; /* NB_RECORD_SIZE_LIMIT bytes on their way to or from a file; NULL if there are
                        no files */
    nb_codec_fn *compress, *decompress;
    void *state;
};

/* A codec for files, which are in zstd. It takes nb_codec_size() bytes. */
size_t nb_codec_size(void);
struct nb_codec *nb_codec_new(struct nb_arena *arena);

/* A codec for records that stay in RAM. It borrows the gzip memory that requests need anyway, and
 * so takes only its own size. */
struct nb_codec *nb_codec_new_for_ram(struct nb_arena *arena, struct nb_gzip *gzip);

/* A writer for the next record's payload. */
static inline struct nb_writer nb_codec_writer(struct nb_codec *codec)
{
    return nb_writer_over(codec->plain, sizeof(codec->plain));
}

/* Appends a record whose payload is in the plain buffer, and sets the record's offsets. If `output`
 * has a drain, its buffer must have NB_RECORD_SIZE_LIMIT bytes. */
void nb_codec_put_record(struct nb_codec *codec, const struct nb_segment *segment,
                         struct nb_record *record, size_t payload_size, struct nb_writer *output);
