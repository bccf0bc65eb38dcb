/* Logs the line that ends a run: where the samples went, what is missing, and what would help. */
#pragma once

#include "report/stats.h"
#include "sampler/bpf_programs.h"

#define NB_THROTTLING_REMEDY "lower --frequency, or raise kernel.perf_event_max_sample_rate"

/* What the advice depends on, beside the stats. */
struct nb_summary_hints {
    bool rings_can_grow; /* with a larger --memory */
    bool has_upload_budget;
    uint32_t wanted_file_limit; /* for ulimit -n, if the present limit shrinks a table; or 0 */
    uint64_t cut_short;         /* as in nb_stack_counts */
};

void nb_summary_log(const struct nb_stats *stats, const struct nb_summary_hints *hints);

/* Logs each event's total, if there are several events or an event has fields. */
void nb_summary_log_events(const struct nb_tracing *tracing, const uint64_t totals[NB_EVENT_LIMIT]);
