/* Turns a profile into records: for each partition the symbols that it lacks, and its samples.
 *
 * When the table of symbols is full, the partition with the most starts a new generation, and
 * writes again those that it uses. So a service with endless new stacks burdens only itself. */
#pragma once

#include "profile/profile.h"
#include "symdb/dedup.h"
#include "symdb/partition_index.h"
#include "symdb/segment_writer.h"

struct nb_encoder {
    struct nb_segment_writer *writer;
    nb_key_maker *key_of;
    struct nb_dedup dedup;
    struct nb_partition_index partition_index;
    bool lacks_snapshots; /* the window that is being stored */
    struct nb_generation {
        uint32_t number;
        uint32_t last; /* record of symbols */
        uint16_t symbols, records;
    } generations[NB_PARTITION_LIMIT]; /* in the directory's order */
};

/* For a new segment. */
void nb_encoder_clear(struct nb_encoder *encoder);

enum nb_fit {
    NB_FITS,
    NB_FITS_A_NEW_SEGMENT,
    NB_FITS_NOWHERE,
};

enum nb_fit nb_encoder_fit(const struct nb_encoder *encoder, struct nb_profile *profile);

/* It must fit. */
void nb_encoder_put(struct nb_encoder *encoder, struct nb_profile *profile, uint32_t batch);
