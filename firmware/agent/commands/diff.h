/* nanobee diff: compares two folded files, or two time ranges, services or stores. */
#pragma once

#include "options/config.h"

/* The exit statuses, which follow diff(1). */
enum nb_diff_status {
    NB_DIFF_PASSED,
    NB_DIFF_ABOVE_LIMIT,
    NB_DIFF_ERROR,
};

enum nb_diff_status nb_diff_run(const struct nb_config *config);
