/* Where the profiles go. The struct points into the command line and itself, so never copy it. */
#pragma once

#include "export/config.h"
#include "render/formats.h"
#include "symdb/store.h"
#include "web/server_thread.h"

#define NB_OUTPUT_LIMIT 8
#define NB_LABEL_LIMIT 24

enum nb_incident_mode {
    NB_INCIDENTS_OFF,
    NB_INCIDENTS_IF_ROOM, /* they were not asked for, so they give way in a small budget */
    NB_INCIDENTS_ON,
};

struct nb_output {
    const char *path;
    const struct nb_format *format;
};

/* The outputs that keep each sample's time. A run makes them from its recording, once it has ended.
 */
enum nb_timed_format {
    NB_TIMED_RAW,
    NB_TIMED_FIREFOX,
    NB_TIMED_PERFETTO,
};

struct nb_timed_output {
    const char *path;
    enum nb_timed_format format;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): one instance, ordered by topic. */
struct nb_report_config {
    /* What the profiles describe. These fields follow from what is sampled. */
    const char *title; /* any bytes; NULL for the host's name */
    uint32_t types;
    uint32_t frequency_hz;
    uint32_t heap_sample_bytes;

    uint64_t flush_interval_ms; /* 0 if none was asked for */
    uint64_t exit_timeout_ms;
    const char *debug_folders[NB_DEBUG_FOLDER_LIMIT + 1];
    struct nb_label labels[NB_LABEL_LIMIT];
    size_t label_count;
    const char *stats_path; /* or NULL */

    bool exports;
    bool sends_addresses; /* in place of names, for the frames in ELF files */
    struct nb_export_config export;
    struct nb_tls_files tls;
    struct nb_proxy proxy;
    struct nb_store_config store;
    enum nb_incident_mode incidents;
    bool exports_incidents, exports_rss;
    bool stores_functions; /* and not each frame's own address */
    bool has_waits;

    struct nb_output outputs[NB_OUTPUT_LIMIT];
    size_t output_count;
    struct nb_timed_output timed_outputs[NB_OUTPUT_LIMIT];
    size_t timed_count;
    int recording_fd; /* an empty file, for a run with timed outputs */
    bool top;
    bool lacks_lines; /* no frame will have one, since Python's are off */

    bool tui, ignores_mouse;
    enum nb_update_mode update_mode;
    uint64_t refresh_ms;
    struct nb_web_config web;
};

/* Whether the whole run is written to a file (--output) or as a table (--top). */
static inline bool nb_report_has_outputs(const struct nb_report_config *config)
{
    return config->output_count > 0 || config->top;
}

static inline bool nb_report_writes_stdout(const struct nb_report_config *config)
{
    for (size_t i = 0; i < config->output_count; i++) {
        if (strcmp(config->outputs[i].path, NB_STANDARD_OUTPUT) == 0)
            return true;
    }
    return false;
}

static inline bool nb_report_has_store(const struct nb_report_config *config)
{
    return NB_WITH_STORE && config->store.path;
}

static inline bool nb_report_has_tui(const struct nb_report_config *config)
{
    return NB_WITH_TUI && config->tui;
}

static inline bool nb_report_serves_page(const struct nb_report_config *config)
{
    return NB_WITH_SERVE && nb_listen_address_is_set(&config->web.viewer);
}

static inline bool nb_report_serves_symbols(const struct nb_report_config *config)
{
    return NB_WITH_SERVE && nb_listen_address_is_set(&config->web.symbols);
}

static inline bool nb_report_has_live_view(const struct nb_report_config *config)
{
    return nb_report_has_tui(config) || nb_report_serves_page(config);
}

/* How many connections use TLS. */
static inline size_t nb_report_tls_sessions(const struct nb_report_config *config)
{
    return (size_t)(config->exports && config->export.receiver.tls) +
           (config->export.upload.is_enabled && config->export.upload.server.tls);
}
