/* A trace: each thread's CPU samples and waits, with their stacks, in order of time. It is filled
 * from a store, lives in an arena, and is written for the Firefox Profiler or for Perfetto. */
#pragma once

#include "compress/gzip.h"
#include "profile/wait_list.h"
#include "symdb/query_scan.h"

struct nb_trace_frame {
    uint32_t name; /* in the trace's strings; a kernel function's has its suffix */
    uint32_t kind; /* an nb_function_kind */
};

struct nb_trace_node {
    uint32_t parent; /* or NB_NONE */
    uint32_t frame;
};

struct nb_trace_thread {
    uint32_t pid, tid; /* 0 if unknown */
    uint32_t process_name;
    uint32_t key_name; /* the key's last field: the thread's name, if it has no id */
    uint32_t name;     /* its latest */
    uint64_t named_us; /* the time of the event that gave that name */
};

#define NB_TRACE_SAMPLE NB_WAIT_KIND_COUNT

struct nb_trace_event {
    uint64_t start_us;  /* Unix time */
    uint64_t length_us; /* of a sample, its period */
    uint32_t stack;
    uint32_t thread : 28;
    uint32_t kind : 4; /* an nb_wait_kind, or NB_TRACE_SAMPLE */
};

/* Scratch with an entry for each node or frame. An entry counts only if its stamp is the current
 * one. */
struct nb_trace_slot {
    uint32_t stamp, id;
};

struct nb_trace {
    const char *title;
    struct nb_string_set strings;
    struct nb_table frames, nodes, threads;
    struct nb_trace_event *events;
    uint32_t count, capacity;
    uint64_t left_out;  /* events that found no room */
    uint64_t start_us;  /* of the first event */
    uint64_t period_us; /* the shortest */

    uint32_t stamp;
    struct nb_trace_slot *by_profile_node, *by_node, *by_frame;
    uint32_t *listed_nodes, *listed_frames;
    struct nb_gzip gzip;
};

#define NB_LEAST_TRACE_SIZE (2 * NB_MIB)

/* Takes all of the arena. */
void nb_trace_init(struct nb_trace *trace, struct nb_arena *arena);
struct nb_scan_visitor nb_trace_visitor(struct nb_trace *trace);

/* Orders the events by thread and time. Call this before writing. */
void nb_trace_sort(struct nb_trace *trace);

/* One thread's events, and what a viewer is told about the thread. */
struct nb_track {
    const struct nb_trace_event *first, *end;
    uint32_t pid, tid; /* made up, above every real id, where the store has none */
    const char *process;
    char name[NB_NAME_SIZE];
};

/* Advances `track`, which starts zeroed, to the next thread. False after the last. */
bool nb_trace_next_track(const struct nb_trace *trace, struct nb_track *track);

const char *nb_wait_kind_name(enum nb_wait_kind kind);

static inline const struct nb_trace_node *nb_trace_node(const struct nb_trace *trace, uint32_t id)
{
    return nb_table_at(&trace->nodes, id);
}

static inline const struct nb_trace_frame *nb_trace_frame(const struct nb_trace *trace, uint32_t id)
{
    return nb_table_at(&trace->frames, id);
}

/* In trace_firefox.c and trace_perfetto.c. */
void nb_trace_write_firefox(struct nb_trace *trace, struct nb_writer *writer);
void nb_trace_write_perfetto(struct nb_trace *trace, struct nb_writer *writer);
