/* nanobee --list-probes: prints the probes that match a pattern. */
#pragma once

#include "options/config.h"

/* Writes a line for each match, in the syntax of --event. Logs any failure. */
NB_MUST_CHECK bool nb_list_probes(const struct nb_config *config, struct nb_writer *writer);
