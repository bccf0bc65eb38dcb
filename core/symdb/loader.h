/* Turns records back into a profile. It either loads just the symbols that a slice of one record of
 * samples uses, which takes little memory, or loads a whole generation, which reads each byte once.
 * The loader lives in an arena, and borrows the reader and the profile.
 *
 * A stack whose symbols are damaged or find no room becomes [dropped], so sums stay correct. */
#pragma once

#include "profile/profile.h"
#include "symdb/format/symbol_coder.h"
#include "symdb/segment_reader.h"

/* What is kept of a frame that was stored with both a name and an address. */
enum nb_keep_mode {
    NB_KEEP_NAMES,
    NB_KEEP_ADDRESSES,
    NB_KEEP_BOTH,
};

/* Leaves samples out. `keeps_task` sees all of a task's attributes. `narrow`, which may be NULL,
 * follows the renaming. */
struct nb_load_filter {
    bool (*keeps_task)(void *context, const struct nb_string_table *strings,
                       const struct nb_task *task);
    void (*narrow)(void *context, struct nb_profile *profile);
    void *context;
};

struct nb_load_options {
    enum nb_keep_mode keep;
    uint32_t attributes; /* the attributes of a task to keep, as a mask of nb_attribute */

    /* If not NULL, called after a load to rename the new locations, which start at `first`. */
    void (*rename)(void *context, struct nb_profile *profile, uint32_t first);
    void *context;

    const struct nb_load_filter *filter; /* or NULL */
    bool skips_stacks;                   /* every stack is [dropped], and no frame is read */
    bool skips_offsets;   /* the frames of one function and line become one location */
    bool marks_addresses; /* with NB_KEEP_BOTH, a frame with its own address has that kind */
};

/* Scratch for counting how many symbols of a whole generation were needed. */
struct nb_symbol_usage {
    uint16_t references[NB_SYMBOL_LIMIT + 1][NB_SYMBOL_REFERENCES];
    bool is_used[NB_SYMBOL_LIMIT + 1];
};

struct nb_loader {
    struct nb_reader *reader;
    struct nb_profile *profile;
    struct nb_load_options options;
    struct nb_symbol_usage *usage; /* or NULL */
    bool coarsens;                 /* discard the samples' times while loading */

    uint16_t dropped_stack; /* the node of a stack that is only [dropped] */
    bool overflowed;        /* a table has been full since nb_loader_continue */
    uint32_t lost_samples;  /* the samples that found no room since then */
    uint32_t symbols;       /* how many symbols the last load read */
    uint32_t symbol_bytes;

    bool is_collecting;                          /* `wanted` is for a load that is still to come */
    uint32_t last_symbol;                        /* the highest symbol id in the generation */
    uint32_t wanted[(NB_SYMBOL_LIMIT + 1) / 32]; /* a bit for each symbol id */
    uint16_t wanted_before[(NB_SYMBOL_LIMIT + 1) / 32]; /* bits set in earlier words */
    uint16_t *ids; /* for each wanted symbol in order, its id in the profile or the string table */
    uint32_t capacity;
    uint32_t chain[NB_CHAIN_LIMIT], chain_length; /* offsets of the records to load, latest first */
};

/* The capacities that nb_loader_load_wanted and nb_loader_load_generation need, in symbols. */
#define NB_SLICE_CAPACITY (NB_USED_SYMBOL_LIMIT + 1)
#define NB_GENERATION_CAPACITY (NB_SYMBOL_LIMIT + 1)

/* The least capacity, since a record's references are unpacked where the ids will be. */
#define NB_LEAST_LOADER_CAPACITY (NB_RECORD_SYMBOL_LIMIT * NB_SYMBOL_REFERENCES)

size_t nb_loader_size(uint32_t capacity);
struct nb_loader *nb_loader_new(struct nb_arena *arena, uint32_t capacity, struct nb_reader *reader,
                                struct nb_profile *profile, struct nb_load_options options);

/* Call one of these before a load. nb_loader_clear_profile empties the profile. nb_loader_continue
 * keeps its contents, and needs a table of nodes that is not full. */
void nb_loader_clear_profile(struct nb_loader *loader);
void nb_loader_continue(struct nb_loader *loader);

/* nb_loader_load_wanted loads the symbols that some records' samples use from `from_ms` up to
 * `to_ms`, after nb_loader_want_used for each record. The records must follow the same record of
 * symbols. */
void nb_loader_want_used(struct nb_loader *loader, const struct nb_record *samples,
                         uint32_t from_ms, uint32_t to_ms);
void nb_loader_load_wanted(struct nb_loader *loader, const struct nb_record *samples);

/* Loads all symbols of the record's generation so far. They serve its earlier records too. */
void nb_loader_load_generation(struct nb_loader *loader, const struct nb_record *samples);

/* Appends the record's samples from `from_ms` up to `to_ms`, unsorted. Coarse samples count as
 * lying in the record's last millisecond. */
void nb_loader_load_samples(struct nb_loader *loader, const struct nb_record *record,
                            uint32_t from_ms, uint32_t to_ms);

/* Of the symbols that were last loaded, counts those that samples have used. `usage` must be set.
 */
uint32_t nb_loader_count_used(const struct nb_loader *loader);
