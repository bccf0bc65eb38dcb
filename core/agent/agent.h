/* One run of the profiler, from a configuration to an exit status. */
#pragma once

#include "agent/config.h"
#include "base/fixed_heap.h"

/* Those that malloc serves from. */
struct nb_heaps {
    const struct nb_fixed_heap *collector;
    struct nb_fixed_heap *reporter; /* it has no memory until the plan gives it some */
};

int nb_agent_run(const struct nb_agent_config *config, struct nb_heaps heaps);
