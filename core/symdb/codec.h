/* zstd for payloads, and the two buffers that they pass through. A writer and a reader on one
 * thread share it, so what it holds lasts only until the other's next turn. */
#pragma once

#include "base/arena.h"
#include "symdb/record.h"

struct nb_codec {
    uint8_t plain[NB_PAYLOAD_LIMIT];
    uint8_t stored[NB_HEAD_LIMIT + NB_PAYLOAD_LIMIT + NB_CHECKSUM_SIZE];
    void *workspace; /* for either direction */
    size_t workspace_size;
};

/* What nb_codec_new takes. */
size_t nb_codec_size(void);
struct nb_codec *nb_codec_new(struct nb_arena *arena);

/* From `plain`. Returns the new size; or 0 unless that is smaller. */
size_t nb_codec_compress(struct nb_codec *codec, size_t size, uint8_t *output);

/* From `stored` to `plain`. Returns the new size; or 0 if the bytes are malformed. */
size_t nb_codec_expand(struct nb_codec *codec, size_t size);

static inline struct nb_pen nb_codec_pen(struct nb_codec *codec)
{
    return nb_pen_over(codec->plain, sizeof(codec->plain));
}
