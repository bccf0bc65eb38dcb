/* The collector is the first stage of the pipeline: it drains the sampler's rings into a window,
 * and keeps the totals of the types other than CPU. It runs on the main thread, and never waits for
 * flash or a peer. The caller owns the windows and the arenas, and passes in the time. */
#pragma once

#include "collect/change_pause.h"
#include "collect/live_allocations.h"
#include "collect/rate_control.h"
#include "collect/thread_totals.h"
#include "collect/watch.h"
#include "report/stats.h"
#include "symbolize/symbolizer.h"

/* Returns the mask of the sample types that the run will have. */
uint32_t nb_collect_types(const struct nb_collect_config *config);

struct nb_collector_setup {
    struct nb_stack_builder_setup builder;
    struct nb_arena for_sampler, for_totals;
    struct nb_arena for_watch; /* empty if neither sizes nor incidents are recorded */
    struct nb_sampler_sizes sizes;
    uint32_t cpu_count;
    uint32_t pid;              /* of the target, if it is a process or a command */
    struct nb_window *windows; /* two of them */

    /* Called before each sample while the window is nearly full. It may switch windows. */
    void (*on_filling)(void *context, uint64_t time_ns);
    void *context;
};

struct nb_collector {
    struct nb_collector_setup setup;
    struct nb_sampler sampler;
    struct nb_stack_builder builder;
    struct nb_thread_totals threads;
    struct nb_live_allocations allocations;
    struct nb_watch *watch; /* or NULL; read it with NB_WATCH_OF */
    struct nb_rate_control rate_control;
    struct nb_gauge weight_gauge;
    uint64_t start_ns;
    uint64_t poll_ns;        /* when the threads' totals are next read; or NB_NEVER */
    bool was_idle;           /* the last drain found no sample */
    bool has_target_changed; /* the last drain may have found a change of the target */
    struct nb_change_pause change_pause;
    uint64_t changes_due_ns; /* until then, changes should not wake the collector */
};

/* A macro, so that a build without the store refers to none of the watch. */
#define NB_WATCH_OF(collector) (NB_WITH_STORE ? (collector)->watch : NULL)

/* Undoes itself if it fails. */
NB_MUST_CHECK bool nb_collector_init(struct nb_collector *collector,
                                     const struct nb_collector_setup *setup,
                                     struct nb_error *error);
void nb_collector_deinit(struct nb_collector *collector);

/* Returns the callbacks by which the reporter's symbolizer finds files and kernel symbols. */
struct nb_symbol_sources nb_collector_symbol_sources(struct nb_collector *collector);

/* Starts to sample. A window must have been given to the stack builder. */
void nb_collector_start(struct nb_collector *collector, uint64_t now_ns);

/* Returns when the next step is due, unless one of the sampler's descriptors is readable first. */
uint64_t nb_collector_due_ns(const struct nb_collector *collector, uint64_t now_ns);

/* A step drains the rings, and then updates the threads' totals, the rate and the CPUs. */
void nb_collector_drain(struct nb_collector *collector, uint64_t now_ns);
void nb_collector_step(struct nb_collector *collector, uint64_t now_ns);

/* Drains the rings, and then samples with another period. */
void nb_collector_set_period(struct nb_collector *collector, uint64_t period_ns);

/* Adds the totals to the window. Without `takes_snapshot`, the snapshot types are left out. */
void nb_collector_close_window(struct nb_collector *collector, uint64_t now_ns,
                               bool takes_snapshot);

/* `kept` is the number of samples that stay in the window that is being filled. */
void nb_collector_add_stats(struct nb_collector *collector, uint32_t kept, struct nb_stats *stats);
