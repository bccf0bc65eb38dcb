/* The sampler, the collector, two windows and the reporter, joined up inside the fixed region.
 * It is told the time, and when to flush. */
#pragma once

#include "agent/agent.h"
#include "collect/live_allocations.h"
#include "collect/rate_control.h"
#include "collect/thread_totals.h"
#include "report/reporter.h"

struct nb_pipeline {
    const struct nb_config *config;
    struct nb_heaps heaps;
    struct nb_sampler sampler;
    struct nb_stack_builder builder;
    struct nb_rate_control rate_control;
    struct nb_thread_totals threads;
    struct nb_live_allocations blocks;
    struct nb_reporter reporter;
    struct nb_window windows[2];
    struct nb_window preview; /* of the one that is filling, whose tables are only added to */
    uint8_t filling;          /* which of them */
    bool lent;                /* the other is with the reporter, or has not been swept since */
    struct nb_job job;
    bool job_waits; /* until the reporter has finished with a preview */
    bool flush_due, refresh_due;
    bool was_idle; /* the last step found no sample */
    bool is_interrupted;
    uint64_t start_ns;
    uint64_t survey_ns; /* when a step is next needed for the threads; or NB_NEVER */
};

struct nb_pipeline_setup {
    const struct nb_config *config;
    const struct nb_plan *plan;
    uint32_t cpu_count;
    uint32_t pid;               /* of the target, if it is a process or a command */
    uint32_t file_limit;        /* for the table of executables */
    uint32_t wanted_file_limit; /* as in nb_stats */
    struct nb_heaps heaps;
    struct nb_terminal *terminal;
};

/* Takes the plan's shares of `region`, the state's less the pipeline itself. Undoes itself if it
 * fails. */
NB_MUST_CHECK bool nb_pipeline_init(struct nb_pipeline *pipeline, struct nb_arena *region,
                                    const struct nb_pipeline_setup *setup, struct nb_error *error);
void nb_pipeline_deinit(struct nb_pipeline *pipeline);

/* Starts the probes, which must not miss a command's first moments as a clock can. */
void nb_pipeline_arm(struct nb_pipeline *pipeline);

/* The reporter's thread runs at `niceness`, which may be more than the caller's. */
NB_MUST_CHECK bool nb_pipeline_start(struct nb_pipeline *pipeline, uint64_t now_ns, int niceness,
                                     struct nb_error *error);

/* The longest that the next step may be put off, if nothing wakes the caller. */
uint64_t nb_pipeline_patience_ns(const struct nb_pipeline *pipeline);

/* Takes in what has happened. A flush or a refresh that the reporter is too busy for stays due. */
void nb_pipeline_step(struct nb_pipeline *pipeline, uint64_t now_ns, bool flush, bool refresh);

/* False while the reporter holds a window that is needed back. */
bool nb_pipeline_keeps_up(struct nb_pipeline *pipeline);

/* Ends the sampling; and then reports all that is left, and returns the final accounts.
 * Another signal at `signal_fd` ends the wait for the network. */
void nb_pipeline_stop(struct nb_pipeline *pipeline, bool is_interrupted);
const struct nb_stats *nb_pipeline_finish(struct nb_pipeline *pipeline, uint64_t stop_ns,
                                          int signal_fd);
