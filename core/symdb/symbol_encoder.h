/* Writes the symbols that one partition of a profile uses, leaving out those that the partition's
 * generation already has. Only the encoder uses this. It owns the struct, and lends its table of
 * written symbols, its codec and its output. */
#pragma once

#include "profile/profile.h"
#include "symdb/dedup.h"
#include "symdb/format/payload_codec.h"

struct nb_generation {
    uint32_t number;
    uint32_t last; /* the offset of the generation's latest record of symbols */
    uint16_t symbols, records;
};

/* No symbol's id is this high. */
#define NB_SYMBOL_ID_END (NB_SYMBOL_LIMIT - 1)

struct nb_symbol_counts {
    uint32_t all;
    uint32_t shared; /* looked up repeatedly, and so they must be in the table of written symbols */
    uint32_t locations;
};

/* Set the fields up to `is_dry_run`, and zero the rest. */
struct nb_symbol_encoder {
    struct nb_codec *codec;
    const struct nb_segment *segment;
    struct nb_writer *output;
    struct nb_dedup *dedup;
    struct nb_generation *generation;
    const struct nb_profile *profile;
    uint32_t partition;             /* its position in the partition index */
    struct nb_symbol_counts bounds; /* upper bounds on the symbols that will be written */
    bool has_sources;
    struct nb_record record; /* the record that is being built */
    struct nb_writer payload;
    bool is_dry_run; /* write nothing, and only count the new symbols in `unwritten` */

    struct nb_symbol_counts unwritten; /* a shared symbol counts each time that it is looked up */
    struct nb_symbol_coder coder;
    struct nb_known_file {
        uint16_t id, mapping;
    } known_files[16]; /* a cache, since most locations are in a few files */
};

/* Writes the names of a sample's task. Call it for every task before the stacks are written. */
void nb_symbols_put_task_names(struct nb_symbol_encoder *symbols, const struct nb_sample *sample);

/* Writes the nodes and the locations that are flagged in the profile's scratch arrays. Each flag in
 * `by_node` is replaced with the node's symbol. */
void nb_symbols_put_stacks(struct nb_symbol_encoder *symbols);

/* Returns the symbol of a sample's task, and writes it if it is new. */
uint16_t nb_symbols_put_task(struct nb_symbol_encoder *symbols, const struct nb_sample *sample);

/* Writes the current record of symbols, unless it is empty, and starts a record of `kind`. */
void nb_symbols_start_record(struct nb_symbol_encoder *symbols, enum nb_record_kind kind);

/* Writes `record` with `payload`, as a record of the partition's current generation. */
void nb_symbols_put_record(struct nb_symbol_encoder *symbols);
