/* What a profile measures. */
#pragma once

#include "base/base.h"

/* The first is counted in samples, each with its time. The rest are totals, by stack and window. */
enum nb_type {
    NB_TYPE_CPU,
    NB_TYPE_OFF_CPU, /* in microseconds */
    NB_TYPE_EVENTS,
    NB_TYPE_ALLOC_OBJECTS,
    NB_TYPE_ALLOC_SPACE,
    NB_TYPE_INUSE_OBJECTS,
    NB_TYPE_INUSE_SPACE,
    NB_TYPE_COUNT,
};

#define NB_TYPE_CHOICES "cpu|off_cpu|events|alloc_objects|alloc_space|inuse_objects|inuse_space"
#define NB_HEAP_TYPE_COUNT (NB_TYPE_COUNT - NB_TYPE_ALLOC_OBJECTS)

/* A set of them has a bit for each. */
#define NB_ALL_TYPES ((1U << NB_TYPE_COUNT) - 1)
#define NB_HEAP_TYPES (NB_ALL_TYPES >> NB_TYPE_ALLOC_OBJECTS << NB_TYPE_ALLOC_OBJECTS)
#define NB_SNAPSHOT_TYPES (1U << NB_TYPE_INUSE_OBJECTS | 1U << NB_TYPE_INUSE_SPACE)

static inline bool nb_types_have(uint32_t types, enum nb_type type)
{
    return types >> type & 1;
}

static inline size_t nb_types_count(uint32_t types)
{
    return (size_t)__builtin_popcount(types);
}

static inline const char *nb_type_name(enum nb_type type)
{
    static const char *const names[NB_TYPE_COUNT] = {
        "cpu", "off_cpu", "events", "alloc_objects", "alloc_space", "inuse_objects", "inuse_space"};
    return names[type];
}

/* What was so at a window's end, and is never added to another window's. */
static inline bool nb_type_is_snapshot(enum nb_type type)
{
    return nb_types_have(NB_SNAPSHOT_TYPES, type);
}

static inline bool nb_type_is_bytes(enum nb_type type)
{
    return type == NB_TYPE_ALLOC_SPACE || type == NB_TYPE_INUSE_SPACE;
}
