/* Turns a profile into records. For each partition it writes the symbols that the open segment
 * lacks, and then the samples. The codec and the output are borrowed.
 *
 * Each service has a partition of its own, while a segment has few. Further services go to the
 * common partition unless they are busy, since most of a quiet service's bytes would be repeated
 * symbols.
 *
 * When the table of written symbols is full, and lacks most of a window's locations, the partition
 * with the most symbols starts a new generation, and writes the symbols that it uses again. So a
 * service with endless new stacks slows no other service. A table that is too small only makes the
 * segment larger. */
#pragma once

#include "symdb/partition_index.h"
#include "symdb/symbol_encoder.h"

struct nb_encoder {
    struct nb_codec *codec;
    struct nb_segment segment;
    struct nb_writer *output; /* its nb_writer_offset is the offset in the segment */
    struct nb_dedup dedup;
    struct nb_partition_index partition_index;
    bool lacks_snapshots; /* the window that is being written was closed early */
    uint8_t time_shift;   /* see struct nb_record */
    struct nb_generation generations[NB_PARTITION_LIMIT]; /* in the order of the partition index */
};

/* Forgets all that was written, as for a new segment. */
void nb_encoder_clear(struct nb_encoder *encoder);

/* Whether the format's limits and the table of written symbols allow the profile. */
bool nb_encoder_fits(const struct nb_encoder *encoder, const struct nb_profile *profile);

/* Writes a profile that nb_encoder_fits allows. A failure sets output->failed. */
void nb_encoder_put(struct nb_encoder *encoder, const struct nb_profile *profile, uint32_t batch);
