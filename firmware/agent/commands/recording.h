/* The outputs of a run that keep each sample's time. The run writes a recording to a file with no
 * name, and the outputs are made from that file once the run has ended and has freed its memory. */
#pragma once

#include "base/fixed_heap.h"
#include "options/config.h"

/* Checks that the outputs can be written, and opens the config's `recording_fd` beside the first.
 */
NB_MUST_CHECK bool nb_recording_open(struct nb_config *config, struct nb_error *error);

/* Writes the outputs, unless the run did not start. Logs its failures. The config is spent. */
NB_MUST_CHECK bool nb_recording_finish(struct nb_config *config, struct nb_heaps heaps);
