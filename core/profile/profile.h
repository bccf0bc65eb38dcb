/* A run of a window's samples of one type, named: what every sink reads.
 *
 * It holds just the locations and stacks that its samples use, each once, so a sink that cannot
 * take it whole asks for a shorter run. It borrows a string table, and does not outlast a clearing.
 */
#pragma once

#include "profile/string_table.h"
#include "profile/window.h"

/* The store has these numbers, so add new kinds at the end. */
enum nb_function_kind {
    NB_FUNCTION_NATIVE, /* machine code in a program or a library */
    NB_FUNCTION_KERNEL,
    NB_FUNCTION_MARK,      /* stands for frames that are not known, as [truncated] does */
    NB_FUNCTION_GROUP,     /* a thread, a process or a CPU, at the root of its stacks */
    NB_FUNCTION_ADDRESS,   /* native code whose location has the frame's own address */
    NB_FUNCTION_GENERATED, /* machine code that a JIT made, named from its perf map */
    NB_FUNCTION_PYTHON,
    NB_FUNCTION_KIND_COUNT,
};

struct nb_function {
    uint16_t name;   /* in the string table */
    uint16_t file;   /* the binary, in the string table's files */
    uint16_t kind;   /* an nb_function_kind */
    uint16_t source; /* the source file's path, in the string table; empty if it is unknown */
};

/* A named frame. It is used as a table's key, so it has no padding. */
struct nb_location {
    struct nb_function function;
    /* From the start of the function's file, if that is a segment of code; and otherwise 0. It is
     * the frame's own offset for NB_FUNCTION_ADDRESS, and the function's for other kinds. */
    uint32_t offset;
    uint32_t line; /* in the source file; 0 if it is unknown */
};

/* In every profile, whether they are used or not. */
#define NB_LOCATION_DROPPED 0
#define NB_TASK_DROPPED 0

/* Alike samples whose counts add up to more than 16 bits stay apart, and readers add them up. */
struct nb_sample {
    uint16_t service; /* in the string table */
    uint16_t task;
    uint16_t stack; /* its leaf's node */
    uint16_t count; /* 1, unless the profile is coarse */
    union {
        uint64_t value;   /* of a total */
        uint32_t time_ms; /* of a CPU sample, after the profile's start */
    };
};

struct nb_profile {
    struct nb_string_table *string_table;
    uint64_t start_ns;    /* on the steady clock */
    uint32_t duration_ms; /* every sample is before the end */
    enum nb_type type;    /* any but the CPU's makes it coarse */
    bool is_coarse;       /* the samples' own times are given up, and alike ones are merged */

    /* Sorted by service, stack, task and time. A service's samples are one partition. */
    struct nb_sample *samples;
    uint32_t count, capacity;

    struct nb_table tasks; /* whose names are in the string table */
    struct nb_table locations;
    struct nb_table nodes; /* whose items are locations; a caller comes before its callees */

    /* Scratch, for whoever works on the profile. */
    uint16_t *by_location;
    uint16_t *by_node; /* it also has room for the tasks, and the string table's files */
};

/* What became of a profile that was given to a sink or a spool. */
enum nb_write_result {
    NB_WRITTEN,
    NB_WRITE_TOO_LARGE, /* a profile with fewer samples may fit */
    NB_WRITE_NOT_NOW,   /* the same profile may be taken later */
};

/* Takes all of the arena, which must have room for `capacity` samples. */
void nb_profile_init(struct nb_profile *profile, struct nb_arena *arena, uint32_t capacity,
                     struct nb_string_table *string_table);
void nb_profile_clear(struct nb_profile *profile);

/* `named` has an entry for each of the window's frames, valid for those that the run uses. If it is
 * NULL, every stack becomes [dropped]. False if the profile or the string table is too small. */
NB_MUST_CHECK bool nb_profile_build(struct nb_profile *profile, const struct nb_window *window,
                                    struct nb_sample_range run, const struct nb_function *named);

/* Appends a sample. In a coarse profile, it joins the last sample if the two are alike. False if
 * there is no room. */
NB_MUST_CHECK bool nb_profile_add(struct nb_profile *profile, struct nb_sample sample);

/* For after samples were added or changed. In a coarse profile it also merges them. */
void nb_profile_sort(struct nb_profile *profile);

/* The samples from `first` on that share its service; and also its stack and task. */
struct nb_sample_range nb_profile_partition(const struct nb_profile *profile, uint32_t first);
struct nb_sample_range nb_profile_alike(const struct nb_profile *profile, uint32_t first);

/* How many samples were taken to make these; and, of them all, how many end in [dropped]. */
uint32_t nb_profile_total(const struct nb_profile *profile, struct nb_sample_range run);
uint32_t nb_profile_dropped(const struct nb_profile *profile);

/* What they measure: their values; or, for the CPU, their number. */
uint64_t nb_profile_value(const struct nb_profile *profile, struct nb_sample_range run);

/* Sets the scratch to 1 for each node and location that these samples' stacks hold, and to 0 for
 * others. */
void nb_profile_mark_used(const struct nb_profile *profile, struct nb_sample_range run);

static inline struct nb_sample_range nb_profile_all(const struct nb_profile *profile)
{
    return (struct nb_sample_range){0, profile->count};
}

static inline const struct nb_location *nb_profile_location(const struct nb_profile *profile,
                                                            uint32_t id)
{
    return nb_table_at(&profile->locations, id);
}

static inline const struct nb_node *nb_profile_node(const struct nb_profile *profile, uint32_t id)
{
    return nb_table_at(&profile->nodes, id);
}

static inline const struct nb_task *nb_profile_task(const struct nb_profile *profile, uint32_t id)
{
    return nb_table_at(&profile->tasks, id);
}

static inline const char *nb_profile_thread_name(const struct nb_profile *profile,
                                                 const struct nb_sample *sample)
{
    return nb_string_table_at(profile->string_table,
                              nb_profile_task(profile, sample->task)->names[NB_THREAD_NAME]);
}
