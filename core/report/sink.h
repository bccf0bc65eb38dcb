/* A sink is a place where profiles go, given as a table of operations. It asks for its own shares
 * of the memory budget, and adds its own numbers to the stats. The list of sinks is in sink_list.c.
 *
 * `size`, `open`, `start`, `close` and the first stats calls run on the main thread, and the rest
 * on the reporter's. None may wait for a peer. Only `size` and `write` are required. */
#pragma once

#include "incident/incident_log.h"
#include "net/socket.h"
#include "os/code_parts.h"
#include "os/output_file.h"
#include "process/inventory.h"
#include "report/incident_queue.h"
#include "report/resource_attributes.h"
#include "report/stats.h"
#include "tui/terminal.h"

#include <stdatomic.h>

#define NB_SHARE_LIMIT 24
#define NB_SINK_AWAITS 2

/* A part of the memory budget. It gets its minimum, and a weighted part of what is left over. */
struct nb_share {
    const char *name; /* its key in the stats */
    size_t bytes;     /* the minimum, until the plan raises it; 0 if not needed */
    size_t weight;
    size_t max_extra_bytes;
};

/* The memory, descriptors and sample data that a run needs. Each sink adds its own needs. */
struct nb_needs {
    size_t page_size; /* of the machine, to which a thread's stack is rounded up */
    struct nb_share shares[NB_SHARE_LIMIT];
    size_t share_count;
    size_t state_bytes;
    size_t stack_bytes;           /* for the stacks of the sinks' threads */
    size_t extra_budget_bytes;    /* by which the default budget grows */
    uint32_t code_parts;          /* as a mask of nb_code_part */
    uint32_t files;               /* descriptors */
    uint32_t attributes;          /* of each sample's task, as a mask of nb_attribute */
    uint32_t optional_attributes; /* likewise, but a pid may be left out in a storm of processes */
    unsigned details;             /* of each frame, as a mask of nb_frame_detail */
    bool keeps_lines;             /* of Python's frames */
};

/* A share that is not needed is added with no bytes, so that its key is always in the stats. */
static inline void nb_needs_add_share(struct nb_needs *needs, bool is_needed, struct nb_share share)
{
    share.bytes = nb_round_up(share.bytes, NB_KIB);
    needs->shares[needs->share_count++] = is_needed ? share : (struct nb_share){.name = share.name};
}

/* Why a window is being reported. */
enum nb_flush {
    NB_FLUSH_PREVIEW, /* the window is still being filled; only live sinks take it */
    NB_FLUSH_VIEW,    /* a live view is due, and no sink minds a short window */
    NB_FLUSH_EARLY,   /* the window is full; files are not rewritten, to spare the flash */
    NB_FLUSH_DUE,
    NB_FLUSH_LAST,
};

/* One window for the reporter to give to the sinks. */
struct nb_job {
    const struct nb_window *window;
    enum nb_flush flush;
    uint32_t refreshed_types; /* the mask of types that a live view should now show */
    bool is_interrupted;      /* the user is waiting for the run to end */
    bool must_sync;           /* the store, at once */
    /* If the window has ended with the processes' sizes: the first `listed_count` entries have
     * them. */
    const struct nb_inventory *inventory;
    uint32_t listed_count;
    uint64_t
        sizes_start_ns; /* each size is the highest since then, which may be several windows ago */
    struct nb_incident_queue *incidents; /* or NULL */
    uint32_t first_incident, end_incident;
    struct nb_stats stats; /* the collector's part of the stats */
};

/* What a sink may use for as long as the run lasts. */
struct nb_sink_context {
    const struct nb_report_config *config;
    struct nb_terminal *terminal;
    uint64_t connect_ns; /* when to connect to a peer for the first time */

    bool records_rss;
    struct nb_incident_log *incident_log; /* NULL if incidents are off */
    atomic_uint secrets_are_stale; /* any thread may set it; RISC-V cannot exchange a single byte */

    /* nb_sinks_init fills in the rest. */
    char title[128]; /* printable */
    struct nb_resource resource;
    struct nb_fault_guard guard;
    struct nb_symbolizer symbolizer;
    struct nb_profile profile;  /* `step` may use it as scratch */
    struct nb_output_file file; /* scratch for any operation */
};

struct nb_sink_ops {
    size_t state_size;       /* of `self`, which starts zeroed */
    bool is_live;            /* the sink takes previews too */
    bool takes_waits;        /* which are no samples */
    bool counts_own_samples; /* the sink counts its delivered, dropped and pending samples */

    /* Adds to the needs, and returns whether the sink is on. */
    bool (*size)(const struct nb_report_config *config, struct nb_needs *needs);

    /* `memory` has an arena for each share that the sink added. `close` follows even a failure. */
    bool (*open)(void *self, struct nb_sink_context *context, struct nb_arena *memory,
                 struct nb_error *error);

    /* Starts the sink's own thread. Sets errno on failure. */
    bool (*start)(void *self, int niceness);

    /* A window comes as `begin`, a `write` for each profile, an `add_file` for each ELF file in its
     * stacks, and `flush`. After NB_WRITE_NOT_NOW, the profile comes again once `has_room`. With
     * `is_urgent` the window is needed back, so a sink must take its input or count it as lost. */
    void (*begin)(void *self, const struct nb_job *job);
    enum nb_write_result (*write)(void *self, const struct nb_profile *profile, bool is_urgent);
    bool (*has_room)(const void *self);
    bool (*add_file)(void *self, const struct nb_named_file *file,
                     bool is_urgent);                    /* false to be called again later */
    bool (*flush)(void *self, const struct nb_job *job); /* false if the samples did not arrive */

    /* Does what is due between windows, and stores what to poll for. `end_ns` is NB_NEVER until the
     * last window. Returns when the sink next has something to deliver, or NB_NEVER. */
    uint64_t (*step)(void *self, uint64_t now_ns, uint64_t end_ns,
                     struct nb_await awaits[NB_SINK_AWAITS]);

    /* Adds the sink's numbers. It is also called for a sink that is off, so that every key is
     * always there. */
    void (*stats)(const void *self, struct nb_stats *stats);

    /* Gives the sink the stats of the whole run: at the start, and before each `flush`. */
    void (*show_stats)(void *self, const struct nb_stats *stats);

    /* Gives up what has not been delivered. False if the sink is failing. */
    bool (*finish)(void *self);
    void (*close)(void *self);
};
