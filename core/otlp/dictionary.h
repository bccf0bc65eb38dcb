/* A request's dictionary: all that a profile's samples use, each once, and nothing else. */
#pragma once

#include "profile/profile.h"

/* The keys of the tasks' attributes, in the order of nb_attribute. */
#define NB_ATTRIBUTE_KEYS "thread.name|process.executable.name|container.id|process.pid|thread.id"

/* The protocol's own words. */
enum nb_word {
    NB_WORD_ATTRIBUTE, /* the key of a task's first attribute, which those of the others follow */
    NB_WORD_SAMPLES = NB_ATTRIBUTE_COUNT,
    NB_WORD_COUNT,
    NB_WORD_CPU,
    NB_WORD_NANOSECONDS,
    NB_WORD_FRAME_TYPE,
    NB_WORD_HTLHASH,
    NB_WORD_BUILD_ID,
    NB_WORD_HEAP_PERIOD,
    NB_WORD_BYTES,
    NB_WORD_TYPE, /* the profile's own name for it */
};

/* A type's words. Pyroscope names a profile by its period's type, and sums off-CPU time only if
 * there is no period. */
struct nb_measures {
    enum nb_word type, unit, period_type, period_unit;
};

struct nb_measures nb_dictionary_measures(enum nb_type type);

/* Stacks and locations are numbered in the profile's scratch, with 0 for those that are not used.
 */
struct nb_dictionary {
    struct nb_profile *profile;
    struct nb_table strings, attributes, mappings;

    /* Parca rebases an address by its mapping and the debug file's headers, whose offsets objcopy
     * has changed. A mapping of the whole address space tells it to leave the address alone. */
    bool maps_whole_space;

    /* The heap's period type is "space", as in pprof, and not "memory", where Grafana looks. */
    bool calls_heap_space;
};

/* Takes all of the arena. */
void nb_dictionary_init(struct nb_dictionary *dictionary, struct nb_arena *arena);

/* False if it is too small for the profile. */
NB_MUST_CHECK bool nb_dictionary_fill(struct nb_dictionary *dictionary, struct nb_profile *profile);

/* The indices by which a request refers to things. `value` is a string of the string table, or an
 * id. */
int32_t nb_dictionary_word(const struct nb_dictionary *dictionary, enum nb_word word);
int32_t nb_dictionary_attribute(const struct nb_dictionary *dictionary, enum nb_word key,
                                uint32_t value);
