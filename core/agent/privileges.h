/* Drops every capability that the run can do without once the sampler is open. */
#pragma once

#include "agent/config.h"
#include "sampler/sampler.h"

/* Must come before there is a second thread. */
void nb_privileges_drop(const struct nb_agent_config *config, const struct nb_sampler *sampler);
