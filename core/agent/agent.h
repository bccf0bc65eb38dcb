/* One run of the profiler, from a configuration to an exit status. */
#pragma once

#include "agent/config.h"
#include "base/fixed_heap.h"

int nb_agent_run(const struct nb_agent_config *config, struct nb_heaps heaps);
