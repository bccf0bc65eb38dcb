/* What a run is to do. Strings are borrowed from the command line. */
#pragma once

#include "export/endpoint.h"
#include "otlp/otlp.h"
#include "render/render.h"

#define NB_OUTPUT_LIMIT 8
#define NB_LABEL_LIMIT 24 /* Pyroscope takes 30, and adds some */
#define NB_LABEL_SIZE 256 /* of a key, a value or a service name */

struct nb_output {
    const char *path;
    nb_renderer *render;
};

struct nb_config {
    /* The target: at most one of the first three. */
    char *const *command;
    uint32_t pid;
    const char *cgroup;
    uint32_t cpu; /* NB_NONE for all */
    bool skip_idle;

    uint32_t frequency_hz;
    uint64_t duration_ms;       /* 0 for no limit */
    uint64_t flush_interval_ms; /* 0 if none was asked for */
    size_t memory_bytes;        /* 0 for the default */
    bool group_by_process, group_by_cpu;

    bool exports;
    struct nb_endpoint endpoint;
    const char *service; /* or NULL */
    struct nb_label labels[NB_LABEL_LIMIT];
    size_t label_count;

    struct nb_output outputs[NB_OUTPUT_LIMIT];
    size_t output_count;
    bool top;
    const char *stats_path; /* or NULL */

    char *const *files; /* for `nanobee id` */
};

/* Whether anything is kept for the whole run. */
static inline bool nb_config_tallies(const struct nb_config *config)
{
    return config->output_count > 0 || config->top;
}

static inline uint64_t nb_config_period_ns(const struct nb_config *config)
{
    return NB_NS_PER_S / config->frequency_hz;
}
