/* The local outputs: a call tree for each type, and the files and the table that show them. */
#pragma once

#include "report/stats.h"

struct nb_outputs {
    const struct nb_config *config;
    struct nb_trees_by_type trees;
    struct nb_gzip gzip;
    uint64_t samples;
    bool failed; /* the last time that they were written */
    uint32_t frequency_hz;
    uint64_t start_ns, end_ns; /* of the samples, in Unix time; 0 until there are some */
    char title[128];
    char path[PATH_MAX];
};

/* What it needs beside its first call tree. */
size_t nb_outputs_overhead(const struct nb_config *config);

/* Takes all of the arena. */
void nb_outputs_init(struct nb_outputs *outputs, struct nb_arena *arena,
                     const struct nb_config *config, const char *host);

void nb_outputs_entitle(struct nb_outputs *outputs, const char *title);

/* Whether every file can be written. */
NB_MUST_CHECK bool nb_outputs_check(struct nb_outputs *outputs, struct nb_writer *writer,
                                    struct nb_error *error);

/* Before a window's profiles are added: the last one's snapshots go. */
void nb_outputs_begin_window(struct nb_outputs *outputs);

/* `start_ns` is the profile's, in Unix time. */
void nb_outputs_add(struct nb_outputs *outputs, const struct nb_profile *profile,
                    uint64_t start_ns);

/* Logs a failure, unless it goes on from the time before. */
void nb_outputs_write(struct nb_outputs *outputs, struct nb_writer *writer, bool is_last);

void nb_outputs_update_stats(const struct nb_outputs *outputs, struct nb_stats *stats);
