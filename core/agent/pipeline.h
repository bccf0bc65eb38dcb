/* The collector, two windows and the reporter, joined up inside one region of memory. The collector
 * fills one window while the reporter has the other. The caller passes in the time, and says when
 * to flush. */
#pragma once

#include "agent/memory_plan.h"
#include "collect/collector.h"
#include "report/reporter.h"

struct nb_pipeline_setup {
    const struct nb_agent_config *config;
    const struct nb_plan *plan;
    uint32_t cpu_count;
    uint32_t pid;        /* of the target, if it is a process or a command */
    uint32_t file_limit; /* for the table of executables */
    uint64_t connect_ns; /* when to connect to a receiver for the first time */
    struct nb_heaps heaps;
    struct nb_terminal *terminal;
};

struct nb_pipeline {
    struct nb_pipeline_setup setup;
    struct nb_collector collector;
    struct nb_reporter reporter;
    struct nb_window windows[2];
    /* A shallow copy of the filling window. It stays valid, as the tables are only added to. */
    struct nb_window preview;
    uint8_t filling;      /* the index of the window that the collector has */
    bool is_other_in_use; /* the other window is with the reporter, or still holds its files open */
    struct nb_job job;
    bool job_is_queued; /* until the reporter has finished a preview */
    bool flush_due, refresh_due;
    bool sync_due;              /* the next flush syncs the store */
    uint32_t frequency_hz;      /* while no trigger raises it */
    uint64_t incident_flush_ns; /* the state of the rate limiter for flushes that incidents cause */
    bool has_warned_of_throttling;
    uint64_t start_ns;
    uint64_t sizes_start_ns; /* when the processes' sizes were last reported */
    uint64_t closed_windows, early_flushes;
};

/* Divides `region` as the plan says. The caller has already taken the pipeline itself from the
 * region's start. Undoes itself if it fails. */
NB_MUST_CHECK bool nb_pipeline_init(struct nb_pipeline *pipeline, struct nb_arena *region,
                                    const struct nb_pipeline_setup *setup, struct nb_error *error);
void nb_pipeline_deinit(struct nb_pipeline *pipeline);

/* The other threads run at `niceness`, which may be more than the caller's. */
NB_MUST_CHECK bool nb_pipeline_start(struct nb_pipeline *pipeline, uint64_t now_ns, int niceness,
                                     struct nb_error *error);

/* Steps the collector. A flush or a refresh that the reporter is too busy for stays due. */
void nb_pipeline_step(struct nb_pipeline *pipeline, uint64_t now_ns, bool flush, bool refresh);

/* Gives the reporter the present stats, and any new incidents, unless it is busy. */
void nb_pipeline_update_reporter(struct nb_pipeline *pipeline, uint64_t now_ns);

/* Once the sampler has been stopped, reports all that is left and returns the final stats. Another
 * signal at `signal_fd` ends the wait for the network. */
const struct nb_stats *nb_pipeline_finish(struct nb_pipeline *pipeline, uint64_t stop_ns,
                                          bool is_interrupted, int signal_fd);
