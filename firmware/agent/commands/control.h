/* The commands that ask a running agent: status, mark, reload and capture. */
#pragma once

#include "options/config.h"

/* For the first three. Writes the agent's answer, or logs why there is none. */
NB_MUST_CHECK bool nb_control_command_run(enum nb_action action, const struct nb_config *config,
                                          struct nb_writer *writer);

/* Gives the settings the agent's target. The capture is then a run of its own, beside the agent. */
NB_MUST_CHECK bool nb_capture_prepare(struct nb_config *config, struct nb_error *error);
