/* Finds what the memory plan needs to know about the device. */
#pragma once

#include "agent/memory_plan.h"

/* Fails if /proc or /sys is missing, or if the CPU to sample is not online. */
NB_MUST_CHECK bool nb_machine_inspect(const struct nb_agent_config *config,
                                      struct nb_machine *machine, struct nb_error *error);
