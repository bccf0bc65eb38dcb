/* nanobee diff: folded files, or two ranges, services or stores. */
#pragma once

#include "options/config.h"

/* As diff(1) has them. */
enum nb_diff_status {
    NB_DIFF_PASSED,
    NB_DIFF_ABOVE_LIMIT,
    NB_DIFF_ERROR,
};

enum nb_diff_status nb_diff_run(const struct nb_config *config);
