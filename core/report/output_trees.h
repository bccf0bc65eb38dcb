/* Adds profiles up in call trees in the caller's arena, and writes the trees as the files of
 * --output and the table of --top. A run and a query both use it. */
#pragma once

#include "os/output_file.h"
#include "report/config.h"

struct nb_outputs {
    const struct nb_report_config *config;
    struct nb_output_file *file; /* borrowed scratch */
    struct nb_trees_by_type trees;
    /* For pprof, if there are other outputs too: those show a function as one frame, whatever its
     * lines. Otherwise it has no types. */
    struct nb_trees_by_type by_line;
    struct nb_gzip gzip;
    uint64_t samples;
    bool failed;       /* at the latest attempt to write the files */
    const char *title; /* printable; the owner may change it and `frequency_hz` */
    uint32_t frequency_hz;
    uint64_t start_ns, end_ns; /* of the samples, in Unix time; 0 until there are some */
    char path[PATH_MAX];
};

/* Returns the bytes that nb_outputs_init needs beside the first call tree. */
size_t nb_outputs_overhead(const struct nb_report_config *config);

/* Takes all of the arena. Fails if one of the files could not be written. */
NB_MUST_CHECK bool nb_outputs_init(struct nb_outputs *outputs, struct nb_arena *arena,
                                   const struct nb_report_config *config,
                                   struct nb_output_file *scratch, struct nb_error *error);

/* Clears the trees of `types`. */
void nb_outputs_clear(struct nb_outputs *outputs, uint32_t types);

/* `start_ns` is the profile's start, in Unix time. */
void nb_outputs_add(struct nb_outputs *outputs, const struct nb_profile *profile,
                    uint64_t start_ns);

/* Writes the files; standard output and the table only with `is_last`. Logs a failure, unless the
 * previous attempt also failed. */
void nb_outputs_write(struct nb_outputs *outputs, bool is_last);
