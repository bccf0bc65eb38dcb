/* The files of --output and the table of --top: call trees of all the profiles that were added, and
 * the writing of those trees. A run and a query both use it. */
#pragma once

#include "os/output_file.h"
#include "report/config.h"

struct nb_outputs {
    const struct nb_report_config *config;
    struct nb_output_file *file; /* borrowed scratch */
    struct nb_trees_by_type trees;
    struct nb_gzip gzip;
    uint64_t samples;
    bool failed;       /* at the latest attempt to write the files */
    const char *title; /* as text; the owner may change it, and the frequency */
    uint32_t frequency_hz;
    uint64_t start_ns, end_ns; /* of the samples, in Unix time; 0 until there are some */
    char path[PATH_MAX];
};

/* What it needs beside its first call tree. */
size_t nb_outputs_overhead(const struct nb_report_config *config);

/* Takes all of the arena. Fails if one of the files could not be written. */
NB_MUST_CHECK bool nb_outputs_init(struct nb_outputs *outputs, struct nb_arena *arena,
                                   const struct nb_report_config *config,
                                   struct nb_output_file *scratch, struct nb_error *error);

/* `start_ns` is the profile's start, in Unix time. */
void nb_outputs_add(struct nb_outputs *outputs, const struct nb_profile *profile,
                    uint64_t start_ns);

/* Standard output and the table are only written with `is_last`. It logs a failure, unless the
 * attempt before also failed. */
void nb_outputs_write(struct nb_outputs *outputs, bool is_last);
