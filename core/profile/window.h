/* A window: the samples of one span of time, in an arena, with each unnamed stack stored once. The
 * collector fills one window while the reporter reads the other. */
#pragma once

#include "base/hash_table.h"
#include "base/string_set.h"
#include "profile/frame.h"
#include "profile/sample_type.h"
#include "profile/task.h"

/* The 16-bit form of NB_NONE, which is also the parent of an outermost node. */
#define NB_ROOT UINT16_MAX

/* Stacks are stored as a tree of nodes, and a stack's id is the id of its leaf's node. */
struct nb_node {
    uint16_t parent; /* or NB_ROOT */
    uint16_t item;   /* a window's frame, or a profile's location */
};

#define NB_ANY_CPU UINT16_MAX

/* Where a sample came from. */
struct nb_origin {
    struct nb_task task; /* its names, and `service`, are ids in the window's strings */
    uint16_t service;
    uint16_t cpu; /* NB_ANY_CPU unless stacks are grouped by CPU */
};

/* The ids of a stack and its origin. `origin` is NB_ROOT if there was no room for the origin. */
struct nb_stack_ref {
    uint16_t stack, origin;
};

#define NB_DROPPED_STACK 0 /* the id of the [dropped] stack, which every window has */

/* A time within a window or a profile has 32 bits of milliseconds, which is 49.7 days. */
#define NB_SPAN_LIMIT_MS (UINT32_MAX - 1)

struct nb_sample_range {
    uint32_t first, count;
};

/* A CPU sample or a total, in one slot of 8 bytes. A total of 2^31 or more keeps its value in a
 * second slot, which is taken from the far end of the same array. */
struct nb_window_sample {
    union {
        uint32_t time_ms;     /* after the window's start */
        uint32_t coded_value; /* of a total; nb_window_value decodes it */
    };
    uint16_t stack;
    uint16_t origin;
};

struct nb_window {
    uint64_t start_ns, end_ns;        /* on the steady clock */
    uint64_t period_ns;               /* between the ticks of a CPU */
    struct nb_window_sample *samples; /* the CPU samples, and then each type's totals */
    uint32_t count;
    uint32_t wide_count;            /* totals whose value has a slot of its own */
    uint32_t totals[NB_TYPE_COUNT]; /* how many, by type */
    unsigned reserved_percent;      /* of each table, kept free for totals */
    bool groups_by_process, names_frames;
    uint32_t starts; /* how often it has been started; it wraps */
    size_t size;
    uint64_t pids_left_out; /* from samples, in all the spans that this window has held */
    struct nb_gauge gauge;
    struct nb_table frames, nodes, origins;
    struct nb_string_set strings;
    size_t last_depth;
    uint16_t last_path[NB_FRAME_LIMIT]; /* the nodes of the latest stack, from its root */
};

/* A sample as the collector passes it in. The strings and frames are borrowed. */
struct nb_observation {
    uint64_t time_ns;
    const char *service;
    const char *names[NB_TASK_NAME_COUNT]; /* the task's names; NULL where unknown */
    uint32_t pid, tid;
    uint16_t cpu;
    const struct nb_frame *frames; /* leaf first; at least one */
    size_t frame_count;
    bool is_pid_optional, is_tid_optional; /* a window that has many origins may leave them out */
};

enum nb_window_result {
    NB_WINDOW_KEPT,
    NB_WINDOW_KEPT_NO_STACK, /* counted under [dropped], as its stack found no room */
    NB_WINDOW_LOST,
};

/* Takes all of the arena. With `names_frames`, it has room for an interpreter's names. */
void nb_window_init(struct nb_window *window, struct nb_arena *arena, bool names_frames);
void nb_window_start(struct nb_window *window, uint64_t start_ns);

/* These store a stack and its origin. A stack that finds no room becomes NB_DROPPED_STACK. When
 * room for origins is short, a new origin keeps only its service, and its thread is [dropped]. */
struct nb_stack_ref nb_window_intern(struct nb_window *window, const struct nb_observation *sample);
struct nb_stack_ref nb_window_copy(struct nb_window *window, const struct nb_window *from,
                                   struct nb_stack_ref ref);

/* Stores the names of an interpreter's frame, or of an event's, in this window. False if there is
 * no room. */
NB_MUST_CHECK bool nb_window_name_frame(struct nb_window *window, struct nb_frame *frame,
                                        const char *name, const char *path);

static inline const char *nb_window_frame_name(const struct nb_window *window,
                                               const struct nb_frame *frame)
{
    return nb_string_set_at(&window->strings, (uint32_t)frame->address);
}

static inline const char *nb_window_frame_path(const struct nb_window *window,
                                               const struct nb_frame *frame)
{
    return nb_string_set_at(&window->strings, (uint32_t)(frame->address >> 32));
}

/* Returns the origin shared by all of a service's threads that found no room, or NB_ROOT. */
uint16_t nb_window_dropped_origin(struct nb_window *window, const struct nb_observation *sample);

/* Adds a CPU sample. The sample is lost if the window is full or longer than NB_SPAN_LIMIT_MS. */
enum nb_window_result nb_window_add(struct nb_window *window, struct nb_stack_ref ref,
                                    uint64_t time_ns);

/* Totals must be added after the last CPU sample, in order of type. False if there is no room. */
NB_MUST_CHECK bool nb_window_add_total(struct nb_window *window, enum nb_type type,
                                       struct nb_stack_ref ref, uint64_t value);

/* The value of the total at `index`. */
uint64_t nb_window_value(const struct nb_window *window, uint32_t index);

/* Stores "program (pid)", or "program script (pid)", for a task whose names are in `strings`. */
void nb_task_name_process(const struct nb_task *task, const struct nb_string_set *strings,
                          char name[NB_NAME_SIZE]);

struct nb_sample_range nb_window_range_of(const struct nb_window *window, enum nb_type type);
enum nb_type nb_window_type_at(const struct nb_window *window, uint32_t index);

/* Whether any table is down to the last 1/`fraction` of its unreserved room, or the window has
 * lasted half of NB_SPAN_LIMIT_MS. */
bool nb_window_is_filling(const struct nb_window *window, uint32_t fraction);

static inline uint64_t nb_window_span_ms(const struct nb_window *window)
{
    return (window->end_ns - window->start_ns) / NB_NS_PER_MS;
}

/* Stores the items from `node` up to the root, and returns how many: at most NB_FRAME_LIMIT. */
size_t nb_nodes_path(const struct nb_table *nodes, uint16_t node, uint16_t *items);
