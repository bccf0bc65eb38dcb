/* The line that ends a run: where the samples went, what the profile lacks, and what would help. */
#pragma once

#include "report/stats.h"

#define NB_THROTTLING_REMEDY "lower --frequency, or raise kernel.perf_event_max_sample_rate"

void nb_summary_log(const struct nb_stats *stats, const struct nb_plan *plan,
                    const struct nb_config *config);
