/* A profile: named samples of one type, built from a range of a window. Every sink reads profiles.
 *
 * It holds only the locations and stacks that its samples use, so a shorter range gives a smaller
 * profile. It lives in an arena, and is valid until its borrowed string table is cleared. */
#pragma once

#include "profile/string_table.h"
#include "profile/window.h"

/* These numbers are written to the store, so add new kinds at the end. */
enum nb_function_kind {
    NB_FUNCTION_NATIVE, /* machine code in a program or a library */
    NB_FUNCTION_KERNEL,
    NB_FUNCTION_MARK,      /* stands for frames that are not known, as [truncated] does */
    NB_FUNCTION_GROUP,     /* a thread, a process or a CPU, at the root of its stacks */
    NB_FUNCTION_ADDRESS,   /* native code whose location has the frame's own address */
    NB_FUNCTION_GENERATED, /* machine code that a JIT made, named from its perf map */
    NB_FUNCTION_PYTHON,
    NB_STORED_KIND_COUNT,
    /* Native code that nanobee symbolize has found in a source file. No store has these. */
    NB_FUNCTION_COMPILED = NB_STORED_KIND_COUNT,
    NB_FUNCTION_INLINED, /* into its caller */
};

static inline bool nb_kind_has_source(enum nb_function_kind kind)
{
    return kind >= NB_FUNCTION_PYTHON;
}

struct nb_function {
    uint16_t name;   /* in the string table */
    uint16_t file;   /* the binary, in the string table's files */
    uint16_t kind;   /* an nb_function_kind */
    uint16_t source; /* the source file's path, in the string table; empty if it is unknown */
};

/* A named frame. It is used as a table's key, so it has no padding. */
struct nb_location {
    struct nb_function function;
    /* From the start of function.file if that is a code segment, and otherwise 0. For
     * NB_FUNCTION_ADDRESS this is the frame's own offset, and for other kinds the function's. */
    uint32_t offset;
    uint32_t line; /* in the source file; 0 if it is unknown */
};

/* The ids of the [dropped] location and task, which every profile has even if they are unused. */
#define NB_LOCATION_DROPPED 0
#define NB_TASK_DROPPED 0

/* Samples are "alike" if they have the same service, task and stack. A coarse profile merges alike
 * samples as far as `count` can hold them, and readers add up the rest. */
struct nb_sample {
    uint16_t service; /* in the string table */
    uint16_t task;
    uint16_t stack; /* the id of the leaf's node */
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
    enum nb_type type;    /* every type but CPU is always coarse */
    bool is_coarse;       /* the samples have no times of their own, and alike samples are merged */

    /* Sorted by service, stack, task and time. A service's samples are one partition. */
    struct nb_sample *samples;
    uint32_t count, capacity;

    struct nb_table tasks; /* of nb_task, with names in the string table */
    struct nb_table locations;
    struct nb_table nodes; /* of nb_node, whose items are locations; callers come first */

    /* Scratch arrays, indexed by id, which any code that works on the profile may overwrite. */
    uint16_t *by_location;
    uint16_t *by_node; /* also large enough to be indexed by task, or by the string table's files */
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

/* Builds the profile from a range of the window. `named` gives the function of each frame that the
 * range uses; if it is NULL, every stack is [dropped]. False if a table is too small. */
NB_MUST_CHECK bool nb_profile_build(struct nb_profile *profile, const struct nb_window *window,
                                    struct nb_sample_range run, const struct nb_function *named);

/* Appends a sample, or in a coarse profile merges it into an alike last sample. False if full. */
NB_MUST_CHECK bool nb_profile_add(struct nb_profile *profile, struct nb_sample sample);

/* Restores the order after samples were added or changed. A coarse profile is also merged. */
void nb_profile_sort(struct nb_profile *profile);

/* These return the samples from `first` on that have its service, and that are alike to it. */
struct nb_sample_range nb_profile_partition(const struct nb_profile *profile, uint32_t first);
struct nb_sample_range nb_profile_alike(const struct nb_profile *profile, uint32_t first);

/* How many samples were taken to make a range; and how many in the profile end in [dropped]. */
uint32_t nb_profile_sample_count(const struct nb_profile *profile, struct nb_sample_range run);
uint32_t nb_profile_dropped(const struct nb_profile *profile);

/* Returns the sum of a range's values; or, for the CPU, the number of samples. */
uint64_t nb_profile_value(const struct nb_profile *profile, struct nb_sample_range run);

/* Sets by_node and by_location to 1 for what the range's stacks use, and to 0 for the rest. The
 * second function adds another range's marks. */
void nb_profile_mark_used(const struct nb_profile *profile, struct nb_sample_range run);
void nb_profile_mark_more(const struct nb_profile *profile, struct nb_sample_range run);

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
