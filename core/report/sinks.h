/* Turns a window into profiles, and gives each profile to every sink that is on.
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
    bool is_done;                     /* with the job */
    bool is_waiting;                  /* for room */
    bool has_failed;                  /* at its latest flush, or at the end */
    uint32_t next_sample, next_frame; /* in the window */
    uint64_t samples;                 /* that it has taken */
};

struct nb_sinks {
    struct nb_sink_context context;
    struct nb_sink all[NB_SINK_LIMIT];
    struct nb_sink *end;
    struct nb_sink
        *primary; /* the first that is on; a sample counts as delivered when it arrives there */
    unsigned details;
    const struct nb_fixed_heap *heap;
    struct nb_job job;
    uint32_t longest_range; /* in samples; it shrinks when a profile proves too large */

    /* Of the samples for the primary sink. */
    uint64_t without_stack; /* kept as [dropped], since their names would not fit even alone */
    uint64_t too_large;     /* that would not fit even so */
    uint64_t combined;      /* totals that became part of another with the same names */
    struct nb_incomplete_stacks incomplete[NB_TYPE_COUNT];
};

/* Adds what all of the sinks need. */
void nb_sinks_size(const struct nb_report_config *config, struct nb_needs *needs);

struct nb_sinks_setup {
    struct nb_arena for_state, for_names, for_profile;
    struct nb_arena *for_sinks; /* an arena for each share that nb_sinks_size added */
    const struct nb_window *model;
    struct nb_symbol_sources sources;
    const struct nb_fixed_heap *heap; /* that malloc serves the reporter from */
};

/* Opens the sinks. The caller has set the first part of the context. It needs nb_sinks_deinit even
 * if it fails, and must come before there is a second thread. */
NB_MUST_CHECK bool nb_sinks_init(struct nb_sinks *sinks, struct nb_sinks_setup *setup,
                                 struct nb_error *error);
void nb_sinks_deinit(struct nb_sinks *sinks);

/* Starts the sinks' own threads, which show the stats in `job` until the first window. Sets errno
 * on failure. */
NB_MUST_CHECK bool nb_sinks_start(struct nb_sinks *sinks, int niceness);

/* The state of the sink with these operations. */
void *nb_sinks_find(const struct nb_sinks *sinks, const struct nb_sink_ops *ops);

/* ---- On the reporter's thread ---- */

/* A job is begun, and then continued until that returns true and its window is free. With
 * `hurried`, one call is enough. */
void nb_sinks_begin(struct nb_sinks *sinks, const struct nb_job *job);
NB_MUST_CHECK bool nb_sinks_continue(struct nb_sinks *sinks, bool is_urgent);

/* Steps every sink. `awaits` has NB_SINK_AWAITS entries for each of NB_SINK_LIMIT sinks. */
uint64_t nb_sinks_step(struct nb_sinks *sinks, uint64_t now_ns, uint64_t end_ns,
                       struct nb_await *awaits);

/* Stores the latest job's stats, with those of the sinks added. */
void nb_sinks_gather_stats(const struct nb_sinks *sinks, struct nb_stats *stats);

/* False if any sink is failing. */
bool nb_sinks_finish(struct nb_sinks *sinks);
