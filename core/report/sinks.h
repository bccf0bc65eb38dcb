/* Turns a window into profiles, and gives each to every active sink. The caller owns the memory.
 *
 * A window is usually one profile for each sample type. If a profile is too large for the tables or
 * for a sink, the window is cut into shorter ranges. Each sink has its own place in the window, so
 * a sink that has no room for now holds up no other. */
#pragma once

#include "base/fixed_heap.h"
#include "report/sink.h"

#define NB_SINK_LIMIT 6

struct nb_sink {
    const struct nb_sink_ops *ops;
    void *self;
    bool is_on, is_open;
    bool is_done;                     /* with the current job */
    bool is_waiting;                  /* for room */
    bool has_failed;                  /* at its latest flush, or at the end */
    uint32_t next_sample, next_frame; /* in the window */
    uint64_t samples;                 /* how many the sink has taken in the whole run */
};

struct nb_sinks {
    struct nb_sink_context context;
    struct nb_sink all[NB_SINK_LIMIT];
    struct nb_sink *end;
    /* The first sink that is on. A sample counts as delivered when it arrives there. */
    struct nb_sink *primary;
    unsigned details;
    const struct nb_fixed_heap *heap;
    struct nb_job job;
    uint32_t longest_range; /* in samples; it shrinks when a profile proves too large */

    /* Counts of the samples for the primary sink. */
    uint64_t without_stack; /* kept as [dropped], since their names would not fit even alone */
    uint64_t too_large;     /* lost, since they did not fit even without a stack */
    uint64_t combined;      /* totals merged into another with the same names */
    struct nb_incomplete_stacks incomplete[NB_TYPE_COUNT];
};

/* ---- sink_list.c, on the main thread ---- */

/* Adds what all of the sinks need. */
void nb_sinks_size(const struct nb_report_config *config, struct nb_needs *needs);

struct nb_sinks_setup {
    struct nb_arena for_state, for_names, for_profile;
    struct nb_arena *for_sinks; /* an arena for each share that nb_sinks_size added */
    const struct nb_window *model;
    struct nb_symbol_sources sources;
    const struct nb_fixed_heap *heap; /* the reporter's malloc heap */
};

/* Opens the sinks. The caller has set the context's `config`, `terminal` and `connect_ns`. Needs
 * nb_sinks_deinit even if it fails, and must come before there is a second thread. */
NB_MUST_CHECK bool nb_sinks_init(struct nb_sinks *sinks, struct nb_sinks_setup *setup,
                                 struct nb_error *error);
void nb_sinks_deinit(struct nb_sinks *sinks);

/* Starts the sinks' own threads, which show the stats in `job` until the first window. Sets errno
 * on failure. */
NB_MUST_CHECK bool nb_sinks_start(struct nb_sinks *sinks, int niceness);

/* Returns the state of the sink with these operations. */
void *nb_sinks_find(const struct nb_sinks *sinks, const struct nb_sink_ops *ops);

/* ---- sinks.c, on the reporter's thread ---- */

/* After beginning a job, call nb_sinks_continue until it returns true, when the window is free.
 * With `is_urgent`, one call is enough. */
void nb_sinks_begin(struct nb_sinks *sinks, const struct nb_job *job);
NB_MUST_CHECK bool nb_sinks_continue(struct nb_sinks *sinks, bool is_urgent);

/* Steps every sink, and returns the earliest result. `awaits` has NB_SINK_AWAITS entries for each
 * of NB_SINK_LIMIT sinks. */
uint64_t nb_sinks_step(struct nb_sinks *sinks, uint64_t now_ns, uint64_t end_ns,
                       struct nb_await *awaits);

/* False if any sink is failing. */
bool nb_sinks_finish(struct nb_sinks *sinks);

/* ---- sink_stats.c ---- */

/* Stores the latest job's stats, with those of the sinks added. */
void nb_sinks_gather_stats(const struct nb_sinks *sinks, struct nb_stats *stats);

/* Gives those stats to one sink, if it is on and shows stats. */
void nb_sinks_show_stats(const struct nb_sinks *sinks, const struct nb_sink *sink);
