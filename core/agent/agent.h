/* One run of the profiler, from a configuration to an exit status. */
#pragma once

#include "agent/config.h"

/* `heap` is the gauge of the calling thread's malloc, for the statistics. */
int nb_agent_run(const struct nb_config *config, const struct nb_gauge *heap);
