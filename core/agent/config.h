/* The settings of one run. The caller owns the parts, which must outlast the run. */
#pragma once

#include "collect/config.h"
#include "report/config.h"

struct nb_agent_config {
    const struct nb_collect_config *collect;
    const struct nb_report_config *report;
    uint64_t duration_ms; /* 0 for no limit */
    size_t memory_bytes;  /* 0 for the default */
};
