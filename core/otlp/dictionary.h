/* The dictionary of an OTLP request: the strings, mappings, locations, stacks and attributes that a
 * profile's samples use, each listed once. Its tables are in an arena; the profile is borrowed. */
#pragma once

#include "profile/profile.h"

/* The keys of the attributes that can be exported, in the order of nb_attribute. */
#define NB_ATTRIBUTE_KEYS "thread.name|process.executable.name|container.id|process.pid|thread.id"

/* The strings that a request needs besides those of the profile. */
enum nb_fixed_string {
    NB_FIXED_ATTRIBUTE, /* the first task attribute's key; the other attributes' keys follow */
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

/* The indices of stacks and locations are kept in the profile's scratch arrays; 0 means unused. */
struct nb_dictionary {
    struct nb_profile *profile;
    struct nb_table strings, attributes, mappings;
    uint16_t *locations; /* the profile's ids, in the order that they are sent in */
    uint32_t location_count;

    /* Send each mapping as the whole address space, so that Parca leaves addresses alone. It would
     * otherwise rebase them by the debug file's headers, whose offsets objcopy has changed. */
    bool maps_whole_space;

    /* Name the heap's period type "space", as pprof does, and not "memory", as Grafana expects. */
    bool calls_heap_space;
};

/* Takes all of the arena, of which nb_dictionary_overhead bytes depend on the profile's size. */
size_t nb_dictionary_overhead(const struct nb_profile *model);
void nb_dictionary_init(struct nb_dictionary *dictionary, struct nb_arena *arena,
                        const struct nb_profile *model);

/* Numbers all that the profile's samples use. False if the dictionary is too small. */
NB_MUST_CHECK bool nb_dictionary_fill(struct nb_dictionary *dictionary, struct nb_profile *profile);

/* These return indices into the dictionary. `value` is a string's id, a pid or a tid. */
int32_t nb_dictionary_fixed(const struct nb_dictionary *dictionary, enum nb_fixed_string fixed);
int32_t nb_dictionary_attribute(const struct nb_dictionary *dictionary, enum nb_fixed_string key,
                                uint32_t value);
