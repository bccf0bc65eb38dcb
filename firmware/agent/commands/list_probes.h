/* --list-probes */
#pragma once

#include "options/config.h"

/* A line for each match, as --event would take it. Logs why, if it fails. */
NB_MUST_CHECK bool nb_list_probes(const struct nb_config *config, struct nb_writer *writer);
