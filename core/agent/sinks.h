/* Where a window goes: it is named, added to the local outputs, and exported, in that order, so
 * that trouble on the link never costs a file. Runs on the reporter's thread. */
#pragma once

#include "agent/stats.h"
#include "export/exporter.h"
#include "symbols/names.h"

enum nb_flush {
    NB_FLUSH_EARLY, /* the window is full; files can wait, which spares the flash */
    NB_FLUSH_DUE,
    NB_FLUSH_LAST,
};

struct nb_sinks {
    const struct nb_config *config;
    const struct nb_plan *plan;
    struct nb_guard guard;
    struct nb_names names;
    struct nb_profile profile;
    struct nb_tally tally;
    struct nb_exporter exporter;
    struct nb_writer writer;

    char title[128];
    char host_name[NB_LABEL_SIZE];
    struct nb_label labels[NB_LABEL_LIMIT + 2];

    uint64_t bare;      /* samples whose names would not fit even alone */
    uint64_t too_large; /* samples that would not fit a request even so */
    bool output_failed; /* the last time that the local outputs were written */
    bool stats_failed;
};

/* Takes its shares of `region`. An export gives up once `cancel_fd` is readable. */
void nb_sinks_init(struct nb_sinks *sinks, const struct nb_config *config,
                   const struct nb_plan *plan, struct nb_arena *region,
                   const struct nb_window *model, struct nb_name_sources sources, int cancel_fd);
void nb_sinks_deinit(struct nb_sinks *sinks);

/* Whether every file can be written. */
NB_MUST_CHECK bool nb_sinks_check(struct nb_sinks *sinks, struct nb_error *error);

/* `stats` comes with the collector's part filled in, and is completed. */
void nb_sinks_flush(struct nb_sinks *sinks, const struct nb_window *window, enum nb_flush flush,
                    struct nb_stats *stats);

/* Whether the latest flush reached every sink. */
bool nb_sinks_are_well(const struct nb_sinks *sinks);
