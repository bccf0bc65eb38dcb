/* What a run is to do. It points into the command line and into itself, so it is never copied. */
#pragma once

#include "export/config.h"
#include "process/services.h"
#include "render/render.h"
#include "sampler/bpf_programs.h"
#include "symbolize/symbolizer.h"
#include "symdb/query.h"
#include "symdb/store.h"
#include "web/web.h"

#define NB_OUTPUT_LIMIT 8
#define NB_LABEL_LIMIT 24
#define NB_LABEL_SIZE 256 /* of a key, a value or a service name */

struct nb_output {
    const char *path;
    const struct nb_format *format;
};

/* One of the two profiles of a diff. */
struct nb_diff_side {
    const char *operand; /* a folded file or a range; NULL if it was left out */
    const char *store;   /* NULL for a folded file */
    struct nb_query query;
    const char *title; /* tells it from the other side */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one, and it goes by topic. */
struct nb_config {
    /* The target: at most one of the first three. */
    char *const *command;
    const char *cgroup;
    uint32_t pid;
    uint32_t cpu; /* NB_NONE for all */

    uint32_t frequency_hz;
    bool skip_idle, group_by_process, group_by_cpu;
    bool copies_all;            /* no stack is walked in the kernel */
    uint64_t duration_ms;       /* 0 for no limit */
    uint64_t flush_interval_ms; /* 0 if none was asked for */
    uint64_t exit_timeout_ms;
    double cpu_budget_percent; /* 0 for none */
    size_t memory_bytes;       /* 0 for the default */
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

    bool tui;
    enum nb_update_mode update_mode;
    uint64_t refresh_ms;
    struct nb_web_config web;

    /* For subcommands. */
    struct nb_query query; /* its types are 0 in a run that profiles */
    bool shows_reading;
    char *const *files;
    const char *symbfile_path;
    struct nb_probe listed;
    struct nb_diff_side sides[2]; /* before and after */
    bool has_gate;
    double gate_points;

    /* What came from the environment or from files. */
    size_t text_size;
    char text[7 * NB_KIB];
};

/* Whether anything is kept for the whole run. */
static inline bool nb_config_has_outputs(const struct nb_config *config)
{
    return config->output_count > 0 || config->top;
}

static inline bool nb_config_stores(const struct nb_config *config)
{
    return NB_WITH_STORE && config->store.path;
}

static inline bool nb_config_writes_stdout(const struct nb_config *config)
{
    for (size_t i = 0; i < config->output_count; i++) {
        if (strcmp(config->outputs[i].path, NB_STANDARD_OUTPUT) == 0)
            return true;
    }
    return false;
}

static inline bool nb_config_has_tui(const struct nb_config *config)
{
    return NB_WITH_TUI && config->tui;
}

static inline bool nb_config_serves(const struct nb_config *config)
{
    return NB_WITH_SERVE && nb_listen_address_is_set(&config->web.viewer);
}

static inline bool nb_config_serves_symbols(const struct nb_config *config)
{
    return NB_WITH_SERVE && nb_listen_address_is_set(&config->web.symbols);
}

/* Whether there is a live view. */
static inline bool nb_config_shows(const struct nb_config *config)
{
    return nb_config_has_tui(config) || nb_config_serves(config);
}

static inline uint32_t nb_config_types(const struct nb_config *config)
{
    const struct nb_tracing *tracing = &config->tracing;
    if (config->query.types)
        return config->query.types;
    return (tracing->skips_cpu ? 0 : 1U << NB_TYPE_CPU) |
           (tracing->off_cpu ? 1U << NB_TYPE_OFF_CPU : 0) |
           (tracing->event_count > 0 ? 1U << NB_TYPE_EVENTS : 0) |
           (tracing->heap ? NB_HEAP_TYPES : 0);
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
