/* The sample types: what a profile can measure. All that differs between types is in the table
 * below. Only the code that collects a type's values names the type; other code asks the table. */
#pragma once

#include "base/base.h"

enum nb_unit {
    NB_UNIT_COUNT,
    NB_UNIT_MICROSECONDS, /* collected and exported as nanoseconds */
    NB_UNIT_BYTES,
};

/* What one sample stands for, as a receiver is told. */
enum nb_period {
    NB_PERIOD_NONE,
    NB_PERIOD_ONE,      /* one occurrence */
    NB_PERIOD_CLOCK,    /* the nanoseconds between two ticks */
    NB_PERIOD_INTERVAL, /* the mean bytes between two sampled allocations */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of a row. */
struct nb_sample_type {
    const char *name; /* in options, file names and the store */

    /* The types of one set come from the same stacks, and so share a partition of the store. A set
     * has at most NB_SET_SIZE_LIMIT rows with totals, which must be adjacent. */
    const char *set;

    enum nb_unit unit;
    const char *noun; /* what is counted, in the singular, if the unit is NB_UNIT_COUNT */

    /* Pyroscope files a profile under its period type, and sums values only if it has none. */
    enum nb_period period;
    const char *period_type;

    /* Each sample counts as one and has its own time. Only the first row may set this. Every other
     * type has one total for each stack and window. */
    bool has_times;

    /* The values describe the end of a window, and are never added to those of another window. */
    bool is_snapshot;

    /* A value is a process's level, and holds until that process's next. It has no stack, and is
     * never added to another. It is only in the store, and a query must name its type. */
    bool is_level;

    /* A value is one wait, as nb_wait_pack makes it, and is never added to another. Only the store
     * and a recording take this type, and only a trace shows it. */
    bool is_wait;

    /* Stacks are cut after this kernel function, whose callees are our own probe; or NULL. */
    const char *innermost_function;
};

/* A row gives the suffix of the NB_TYPE_ constant, and then the fields of nb_sample_type. A type's
 * position in the table goes into the ids of its profiles, so add new rows at the end. */
/* clang-format off */
#define NB_NAMED_TYPES(ROW) \
    ROW(CPU,           "cpu",           "cpu",     NB_UNIT_COUNT, "sample", NB_PERIOD_CLOCK, "cpu", .has_times = true) \
    ROW(OFF_CPU,       "off_cpu",       "off_cpu", NB_UNIT_MICROSECONDS, .innermost_function = "__schedule") \
    ROW(EVENTS,        "events",        "events",  NB_UNIT_COUNT, "event", NB_PERIOD_ONE, .period_type = "events") \
    ROW(ALLOC_OBJECTS, "alloc_objects", "heap",    NB_UNIT_COUNT, "object", NB_PERIOD_INTERVAL, .period_type = "memory") \
    ROW(ALLOC_SPACE,   "alloc_space",   "heap",    NB_UNIT_BYTES, NULL, NB_PERIOD_INTERVAL, .period_type = "memory") \
    ROW(INUSE_OBJECTS, "inuse_objects", "heap",    NB_UNIT_COUNT, "object", NB_PERIOD_INTERVAL, "memory", .is_snapshot = true) \
    ROW(INUSE_SPACE,   "inuse_space",   "heap",    NB_UNIT_BYTES, NULL, NB_PERIOD_INTERVAL, "memory", .is_snapshot = true) \
    ROW(RSS,           "rss",           "rss",     NB_UNIT_BYTES, NULL, NB_PERIOD_ONE, "memory", .is_level = true) \
    ROW(PAGE_FAULTS,   "page_faults",   "page_faults", NB_UNIT_BYTES, NULL, NB_PERIOD_ONE, .period_type = "memory")

/* With the types that no option names. */
#define NB_SAMPLE_TYPES(ROW) NB_NAMED_TYPES(ROW) \
    ROW(WAIT,          "wait",          "off_cpu", NB_UNIT_MICROSECONDS, .is_wait = true, .innermost_function = "__schedule")
/* clang-format on */

#define NB_SET_SIZE_LIMIT 4

#define NB_TYPE_CONSTANT(constant, ...) NB_TYPE_##constant,
enum nb_type {
    NB_SAMPLE_TYPES(NB_TYPE_CONSTANT) NB_TYPE_COUNT
};

/* The names as a list for nb_value_choice, followed by the string literal `others`. */
#define NB_TYPE_CHOICE(constant, name, ...) "|" name
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the literals are joined. */
#define NB_TYPE_CHOICES(others) (&NB_NAMED_TYPES(NB_TYPE_CHOICE) others[1])
#define NB_NAMED_TYPE_COUNT NB_TYPE_WAIT

extern const struct nb_sample_type nb_sample_types[NB_TYPE_COUNT];

static inline const char *nb_type_name(enum nb_type type)
{
    return nb_sample_types[type].name;
}

static inline bool nb_type_has_times(enum nb_type type)
{
    return nb_sample_types[type].has_times;
}

static inline bool nb_type_is_snapshot(enum nb_type type)
{
    return nb_sample_types[type].is_snapshot;
}

static inline bool nb_type_is_level(enum nb_type type)
{
    return nb_sample_types[type].is_level;
}

static inline bool nb_type_is_wait(enum nb_type type)
{
    return nb_sample_types[type].is_wait;
}

/* Whether the type's values add up in a call tree, and so count as samples. */
static inline bool nb_type_is_summed(enum nb_type type)
{
    return !nb_type_is_level(type) && !nb_type_is_wait(type);
}

/* The unit in OTLP and pprof, and the factor that turns a value into that unit. */
const char *nb_type_exported_unit(enum nb_type type);
uint32_t nb_type_export_factor(enum nb_type type);

/* ---- Several types are passed as a mask, with a bit for each ---- */

#define NB_ALL_TYPES ((1U << NB_TYPE_COUNT) - 1)

static inline bool nb_types_have(uint32_t types, enum nb_type type)
{
    return types >> type & 1;
}

static inline size_t nb_types_count(uint32_t types)
{
    return (size_t)__builtin_popcount(types);
}

uint32_t nb_types_in_set(const char *set);
uint32_t nb_snapshot_types(void);
uint32_t nb_level_types(void);
uint32_t nb_summed_types(void);
