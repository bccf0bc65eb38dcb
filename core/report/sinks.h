/* Where a window goes: it is named, stored, added to the views and the files, and queued for
 * export, in that order, so that trouble on the link never costs a file. What the store has taken,
 * the sender reads from there. Runs on the reporter's thread. */
#pragma once

#include "base/fixed_heap.h"
#include "export/sender.h"
#include "report/outputs.h"
#include "report/resource.h"
#include "report/views.h"

enum nb_flush {
    NB_FLUSH_PREVIEW, /* the window is still being filled, and only the views take what it has */
    NB_FLUSH_VIEW,    /* it is closed for the views, since nothing else minds how short it is */
    NB_FLUSH_EARLY,   /* the window is full; files can wait, which spares the flash */
    NB_FLUSH_DUE,
    NB_FLUSH_LAST,
};

struct nb_job {
    const struct nb_window *window;
    enum nb_flush flush;
    bool refreshes;        /* the views */
    bool is_interrupted;   /* by a signal */
    struct nb_stats stats; /* the collector's part */
};

struct nb_sinks_setup {
    const struct nb_config *config;
    const struct nb_plan *plan;
    const struct nb_window *model;
    struct nb_symbol_sources sources;
    struct nb_interlude *interlude;
    const struct nb_fixed_heap *heap;
};

struct nb_sinks {
    const struct nb_config *config;
    const struct nb_plan *plan;
    const struct nb_fixed_heap *heap;
    struct nb_fault_guard guard;
    struct nb_symbolizer names;
    struct nb_profile profile;
    struct nb_outputs outputs;
    struct nb_views views;
    struct nb_store *store; /* or NULL */
    struct nb_dictionary dictionary;
    struct nb_sender sender;
    struct nb_writer writer;
    struct nb_resource resource;

    struct nb_job job;
    uint32_t next_previewed;                  /* sample, that the views have yet to get */
    uint32_t next_frame;                      /* whose file the uploader has yet to hear of */
    struct nb_sample_range next_run;          /* that is yet to be queued */
    uint32_t crowded_size;                    /* of the queue, when it had no room for that */
    uint32_t unqueued_ticks, unqueued_totals; /* from that run on */
    bool stats_are_due;

    uint64_t bare;      /* samples whose names would not fit even alone */
    uint64_t too_large; /* samples that would not fit the queue even so */
    uint64_t combined;  /* totals that became part of another with the same names */
    struct nb_incomplete_stacks incomplete[NB_TYPE_COUNT];
    uint64_t viewed;
    uint64_t unstored; /* samples that the store could not take */
    bool stats_failed;
};

/* Takes its shares of `region`. */
void nb_sinks_init(struct nb_sinks *sinks, struct nb_arena *region,
                   const struct nb_sinks_setup *setup);

/* Checks that every file can be written, and those for TLS read, and opens the store. */
NB_MUST_CHECK bool nb_sinks_open(struct nb_sinks *sinks, struct nb_error *error);

/* A job is begun, and then continued until that returns true and the window is free. It stalls
 * while the queue or the list of uploads is full, unless it is `hurried`: then those give way.
 * Both may run in the middle of a wait for the network. */
void nb_sinks_begin(struct nb_sinks *sinks, const struct nb_job *job);
NB_MUST_CHECK bool nb_sinks_continue(struct nb_sinks *sinks, bool hurried);

/* When nb_sender_step has work. Rewrites the stats file if that is due, and there is none now. */
uint64_t nb_sinks_pause(struct nb_sinks *sinks);

/* When nb_sinks_pause is next to be called, for the store to be synced. */
uint64_t nb_sinks_sync_ns(const struct nb_sinks *sinks);

/* Gives up what has not been sent, and completes `job.stats`. */
void nb_sinks_finish(struct nb_sinks *sinks);

/* Whether the latest flush reached every sink. */
bool nb_sinks_are_well(const struct nb_sinks *sinks);
