/* nanobee check: tries each feature on this device, without sampling, and lists what is missing. */
#pragma once

#include "os/output_file.h"

/* Returns whether the device can be profiled at all. */
NB_MUST_CHECK bool nb_check(uint32_t pid, struct nb_writer *writer);
