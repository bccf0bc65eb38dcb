/* nanobee check: what this device can do, and what it lacks for the rest. It finds out by trying,
 * and takes no sample. */
#pragma once

#include "os/output_file.h"

/* Returns whether it can profile at all. */
NB_MUST_CHECK bool nb_check(struct nb_writer *writer);
