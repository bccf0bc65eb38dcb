/* The accounts of a run: where every sample went, and how full each table has been. */
#pragma once

#include "agent/plan.h"
#include "export/sender.h"
#include "report/incomplete_stacks.h"
#include "unwind/unwind.h"

enum nb_drop {
    NB_DROP_RING_FULL,
    NB_DROP_WINDOW_FULL,
    NB_DROP_QUEUE_FULL,
    NB_DROP_EXPORT_FAILED,
    NB_DROP_REJECTED,
    NB_DROP_WRITE_FAILED,
    NB_DROP_STORE_FULL,
    NB_DROP_RING_RESET,
    NB_DROP_STORE_DAMAGED,
    NB_DROP_COUNT,
};

enum nb_gauge_id {
    NB_GAUGE_SAMPLE_RING,
    NB_GAUGE_CHANGE_RING,
    NB_GAUGE_WEIGHT,
    NB_GAUGE_HEAP,
    NB_GAUGE_REPORTER_HEAP,
    NB_GAUGE_PROCESSES,
    NB_GAUGE_MAPPINGS,
    NB_GAUGE_EXECUTABLES,
    NB_GAUGE_RULES,
    NB_GAUGE_KERNEL_RULES,
    NB_GAUGE_WINDOW_SAMPLES,
    NB_GAUGE_WINDOW_FRAMES,
    NB_GAUGE_WINDOW_NODES,
    NB_GAUGE_WINDOW_THREADS,
    NB_GAUGE_WINDOW_TEXT,
    NB_GAUGE_STACK_TOTALS_ACCOUNTS,
    NB_GAUGE_STACK_TOTALS_FRAMES,
    NB_GAUGE_THREADS,
    NB_GAUGE_BLOCKS,
    NB_GAUGE_NAMES,
    NB_GAUGE_NAMED_ADDRESSES,
    NB_GAUGE_PROFILE_FUNCTIONS,
    NB_GAUGE_PROFILE_NODES,
    NB_GAUGE_QUEUE,
    NB_GAUGE_REQUEST,
    NB_GAUGE_WANTED_FILES,
    NB_GAUGE_STORED_SYMBOLS,
    NB_GAUGE_TREE_NODES,
    NB_GAUGE_TREE_NAMES,
    NB_GAUGE_VIEW_NODES,
    NB_GAUGE_VIEW_NAMES,
    NB_GAUGE_SHELVED_FILES,
    NB_GAUGE_COUNT,
};

struct nb_store_stats {
    uint64_t samples, failed, lost, waiting; /* of this run's */
    uint64_t expired;                        /* of any run's */
    struct nb_replay_counts replay;
    uint64_t bytes, bytes_written, syncs, expired_segments, damaged;
};

/* Of connections to our own server. */
struct nb_served_stats {
    uint64_t answered, refused, cut_off;
};

/* The collector fills in its part when it hands over a window, and the reporter the rest. Each
 * stage counts for itself, and no figure is worked out from the others. So `taken` is the sum of
 * `delivered`, `dropped` and `pending` only if no sample has gone missing. */
struct nb_stats {
    uint64_t duration_ns;
    uint64_t taken; /* as the kernel counted them */
    uint64_t
        delivered; /* to the endpoint if there is one, or else the store, the files or the views */
    uint64_t dropped[NB_DROP_COUNT];
    uint64_t pending; /* in a ring, a window, the queue or the store */

    uint64_t stack_ends[NB_UNWIND_END_COUNT];
    uint64_t walked; /* of the whole ones, those that came as a trail */
    uint64_t kernel_only;
    uint64_t bare; /* kept as [dropped], without a stack */

    uint64_t cut_short; /* of those too deep, the ones whose copy a larger budget would lengthen */
    struct nb_incomplete_stacks incomplete[NB_TYPE_COUNT];

    uint64_t probed_stacks;
    uint64_t totals; /* of those taken */

    uint64_t local_samples;
    uint64_t local_folded; /* of those, the ones under a [dropped] frame */

    bool by_ebpf;
    uint32_t weight;
    uint64_t cpu_ns; /* the agent's own */
    uint64_t cpus_joined, cpus_unwatched;
    uint64_t ring_bytes, ring_resets;
    uint64_t throttles, throttled_ns;
    uint32_t wanted_file_limit; /* for ulimit -n, if the present limit shrinks a table; or 0 */

    uint64_t windows, early_flushes;
    uint64_t untracked_tasks, unreadable_files;
    struct nb_export_counts export;
    struct nb_upload_counts uploads;
    struct nb_store_stats store;
    struct nb_served_stats served;
    uint64_t bytes_sent, bytes_uploaded, wire_bytes;
    struct nb_gauge gauges[NB_GAUGE_COUNT];
};

void nb_stats_add_sender(struct nb_stats *stats, const struct nb_sender *sender);

/* After the sender. `replay` may be NULL. */
void nb_stats_add_store(struct nb_stats *stats, const struct nb_store *store,
                        const struct nb_replay *replay, uint64_t failed);

/* Into the gauge of their nodes, and the one after it. */
void nb_stats_add_trees(struct nb_stats *stats, enum nb_gauge_id nodes,
                        const struct nb_trees_by_type *trees);

uint64_t nb_stats_dropped(const struct nb_stats *stats);
const char *nb_drop_name(enum nb_drop reason);

/* As JSON, or in Prometheus's form. */
void nb_stats_write(const struct nb_stats *stats, const struct nb_plan *plan, bool as_metrics,
                    struct nb_writer *writer);
