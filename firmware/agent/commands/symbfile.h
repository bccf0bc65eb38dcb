/* nanobee symbfile: writes to a file the symbfile that the agent would upload. */
#pragma once

#include "options/config.h"

NB_MUST_CHECK bool nb_extract_symbfile(const struct nb_config *config, struct nb_error *error);
