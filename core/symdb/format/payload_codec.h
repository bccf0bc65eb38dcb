/* Compresses and decompresses the payloads of records, and holds the buffers that they pass
 * through, in an arena. A writer and a reader on one thread share a codec, so the contents of the
 * buffers last only until the next call of either. */
#pragma once

#include "compress/gzip.h"
#include "symdb/format/record.h"

/* The size of the largest record, in bytes. */
#define NB_RECORD_SIZE_LIMIT (NB_HEAD_LIMIT + NB_PAYLOAD_LIMIT + NB_CHECKSUM_SIZE)

typedef bool nb_codec_fn(void *state, const void *bytes, size_t size, struct nb_writer *output);

struct nb_codec {
    uint8_t plain[NB_PAYLOAD_LIMIT];
    uint8_t *stored; /* NB_RECORD_SIZE_LIMIT bytes for file I/O; NULL in a codec for RAM */
    nb_codec_fn *compress, *decompress;
    void *state;
};

/* Makes a codec for segment files, which use zstd. It takes nb_codec_size() bytes of the arena. */
size_t nb_codec_size(void);
struct nb_codec *nb_codec_new(struct nb_arena *arena);

/* Makes a codec for records that stay in RAM. It borrows the gzip state that requests need anyway,
 * and so takes only sizeof(struct nb_codec) of the arena. */
struct nb_codec *nb_codec_new_for_ram(struct nb_arena *arena, struct nb_gzip *gzip);

/* Returns a writer over the `plain` buffer, for the next record's payload. */
static inline struct nb_writer nb_codec_writer(struct nb_codec *codec)
{
    return nb_writer_over(codec->plain, sizeof(codec->plain));
}

/* Appends a record whose payload is in the plain buffer, and sets the record's offsets. If `output`
 * has a drain, its buffer must have NB_RECORD_SIZE_LIMIT bytes. */
void nb_codec_put_record(struct nb_codec *codec, const struct nb_segment *segment,
                         struct nb_record *record, size_t payload_size, struct nb_writer *output);
