/* Turns records back into a profile. It either picks just the symbols that one record of samples
 * needs, which takes little memory, or loads a generation whole, which reads each byte once.
 *
 * A stack whose symbols are damaged, or find no room, becomes [dropped]; totals stay true. */
#pragma once

#include "profile/profile.h"
#include "symdb/format/symbol_coder.h"
#include "symdb/reader.h"

/* What is kept of a frame that was stored with both a name and an address. */
enum nb_keep_mode {
    NB_KEEP_NAMES,
    NB_KEEP_ADDRESSES,
    NB_KEEP_BOTH,
};

struct nb_load_options {
    enum nb_keep_mode keeping;
    uint32_t attributes; /* of a task, as a mask of nb_attribute */

    /* May rename the profile's locations from `first` on, which are new; or NULL. */
    void (*rename)(void *context, struct nb_profile *profile, uint32_t first);
    void *context;
};

/* For finding out how much of a whole generation was needed. */
struct nb_symbol_usage {
    uint16_t references[NB_SYMBOL_LIMIT + 1][NB_SYMBOL_REFERENCES];
    bool is_used[NB_SYMBOL_LIMIT + 1];
};

struct nb_loader {
    struct nb_reader *reader;
    struct nb_profile *profile;
    struct nb_load_options options;
    struct nb_symbol_usage *usage; /* or NULL */
    bool coarsens;                 /* the samples' times are given up as they are loaded */

    uint16_t dropped_stack; /* the node of a stack that is only [dropped] */
    bool is_cramped;        /* something has found no room, since the profile was cleared */
    uint32_t lost_samples;  /* for that reason */
    uint32_t symbols;       /* that the last load read */
    uint32_t symbol_bytes;

    uint32_t last_symbol; /* no symbol is beyond it */
    uint32_t wanted[(NB_SYMBOL_LIMIT + 1) / 32];
    uint16_t wanted_before[(NB_SYMBOL_LIMIT + 1) / 32];
    uint16_t *ids; /* in the profile or its string table, for each wanted symbol in turn */
    uint32_t capacity;
    uint32_t chain[NB_CHAIN_LIMIT], chain_length; /* the records to load, the latest first */
};

/* For picking, and for whole generations. */
#define NB_PICKING_CAPACITY (NB_USED_SYMBOL_LIMIT + 1)
#define NB_GENERATION_CAPACITY (NB_SYMBOL_LIMIT + 1)

size_t nb_loader_size(uint32_t capacity);
struct nb_loader *nb_loader_new(struct nb_arena *arena, uint32_t capacity, struct nb_reader *reader,
                                struct nb_profile *profile, struct nb_load_options options);

/* One of these comes before a load: the first empties the profile, and the second adds to what the
 * profile has, whose table of nodes must not be full. */
void nb_loader_clear_profile(struct nb_loader *loader);
void nb_loader_continue(struct nb_loader *loader);

/* Loads the symbols of the record's samples from `from_ms` up to `to_ms`. */
void nb_loader_load_used(struct nb_loader *loader, const struct nb_record *samples,
                         uint32_t from_ms, uint32_t to_ms);

/* Loads all symbols of the record's generation, which also serve its earlier records. */
void nb_loader_load_generation(struct nb_loader *loader, const struct nb_record *samples);

/* Adds the samples from `from_ms` up to `to_ms` of the record's span, unsorted. Totals lie at its
 * last millisecond. */
void nb_loader_load_samples(struct nb_loader *loader, const struct nb_record *record,
                            uint32_t from_ms, uint32_t to_ms);

/* Of the symbols that were last loaded whole, how many the samples since have used. */
uint32_t nb_loader_count_used(const struct nb_loader *loader);
