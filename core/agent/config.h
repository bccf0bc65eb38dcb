/* The settings of one run. The caller owns the parts, which must outlast the run. */
#pragma once

#include "collect/config.h"
#include "report/config.h"

/* What a run must have for a setting to change while it lasts, as bits of a mask. */
enum nb_reload_need {
    NB_RELOADS_ALWAYS = 1,
    NB_RELOADS_WITH_STORE = 2,
    NB_RELOADS_WITH_INCIDENTS = 4,
};

/* The settings that a reload brings, beside the secrets, which the reporter reads itself. */
struct nb_reloaded {
    uint32_t frequency_hz;
    uint64_t flush_interval_ms;
    struct nb_triggers triggers;
    char unapplied[512]; /* the names of the changed settings that need a restart, with commas */
};

struct nb_agent_config {
    const struct nb_collect_config *collect;
    const struct nb_report_config *report;
    uint64_t duration_ms; /* 0 for no limit */
    size_t memory_bytes;  /* 0 for the default */

    const char *control_path; /* or NULL */
    bool is_control_optional; /* the run goes on if the socket cannot be made */
    /* Reads the settings again. `abilities` is a mask of nb_reload_need. NULL if nothing asks for
     * that. */
    bool (*reload)(void *context, unsigned abilities, struct nb_reloaded *settings,
                   struct nb_error *error);
    void *reload_context;
};
