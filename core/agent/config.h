/* What a run is to do. It points into the command line and into itself, so it is never copied. */
#pragma once

#include "export/config.h"
#include "process/services.h"
#include "render/render.h"
#include "sampler/programs.h"
#include "symbols/names.h"
#include "symdb/query.h"
#include "symdb/store.h"

#define NB_OUTPUT_LIMIT 8
#define NB_LABEL_LIMIT 24 /* Pyroscope takes 30, and we add five */
#define NB_LABEL_SIZE 256 /* of a key, a value or a service name */

struct nb_output {
    const char *path;
    nb_renderer *render;
};

struct nb_config {
    /* The target: at most one of the first three. */
    char *const *command;
    const char *cgroup;
    uint32_t pid;
    uint32_t cpu; /* NB_NONE for all */

    uint32_t frequency_hz;
    bool skip_idle, group_by_process, group_by_cpu;
    uint64_t duration_ms;       /* 0 for no limit */
    uint64_t flush_interval_ms; /* 0 if none was asked for */
    uint64_t exit_timeout_ms;
    size_t memory_bytes; /* 0 for the default */
    struct nb_tracing tracing;
    const char *debug_folders[NB_DEBUG_FOLDER_LIMIT + 1];

    bool exports;
    struct nb_export_config export;
    struct nb_tls_files tls;
    struct nb_proxy proxy;
    enum nb_frames frames; /* in what is exported */
    enum nb_service_source service_source;
    const char *service; /* or NULL */
    struct nb_label labels[NB_LABEL_LIMIT];
    size_t label_count;

    struct nb_output outputs[NB_OUTPUT_LIMIT];
    size_t output_count;
    bool top;
    const char *stats_path; /* or NULL */

    struct nb_store_config store;

    /* For subcommands. */
    struct nb_query query; /* its types are 0 in a run that profiles */
    bool shows_reading;
    char *const *files;
    const char *symbfile_path;
    struct nb_probe listed;

    /* What came from the environment or from files. */
    size_t text_size;
    char text[7 * NB_KIB];
};

/* Whether anything is kept for the whole run. */
static inline bool nb_config_tallies(const struct nb_config *config)
{
    return config->output_count > 0 || config->top;
}

static inline bool nb_config_stores(const struct nb_config *config)
{
    return NB_WITH_STORE && config->store.path;
}

static inline bool nb_config_has_type(const struct nb_config *config, enum nb_type type)
{
    const struct nb_tracing *tracing = &config->tracing;
    if (config->query.types)
        return config->query.types >> type & 1;
    return type == NB_TYPE_CPU       ? !tracing->skips_cpu
           : type == NB_TYPE_OFF_CPU ? tracing->off_cpu
           : type == NB_TYPE_EVENTS  ? tracing->event_count > 0
                                     : tracing->heap;
}

static inline size_t nb_config_type_count(const struct nb_config *config)
{
    size_t count = 0;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        count += nb_config_has_type(config, type);
    return count;
}

static inline uint64_t nb_config_period_ns(const struct nb_config *config)
{
    return NB_NS_PER_S / config->frequency_hz;
}

/* The connections that use TLS. */
static inline size_t nb_config_tls_sessions(const struct nb_config *config)
{
    return (size_t)(config->exports && config->export.receiver.tls) +
           (config->export.uploads && config->export.symbol_server.tls);
}
