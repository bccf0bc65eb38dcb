/* A request's dictionary: all that a profile's samples use, each once, and nothing else. */
#pragma once

#include "profile/profile.h"

/* The keys of the attributes that can be exported, in the order of nb_attribute. */
#define NB_ATTRIBUTE_KEYS "thread.name|process.executable.name|container.id|process.pid|thread.id"

/* The strings that a request needs beside those of the profile. */
enum nb_fixed_string {
    NB_FIXED_ATTRIBUTE, /* the key of a task's first attribute; the other attributes' keys follow */
    NB_FIXED_FRAME_TYPE = NB_ATTRIBUTE_COUNT,
    NB_FIXED_HTLHASH,
    NB_FIXED_BUILD_ID,
    /* These four depend on the profile's type. */
    NB_FIXED_TYPE,
    NB_FIXED_UNIT,
    NB_FIXED_PERIOD_TYPE,
    NB_FIXED_PERIOD_UNIT,
    NB_FIXED_COUNT,
};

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
int32_t nb_dictionary_fixed(const struct nb_dictionary *dictionary, enum nb_fixed_string fixed);
int32_t nb_dictionary_attribute(const struct nb_dictionary *dictionary, enum nb_fixed_string key,
                                uint32_t value);
