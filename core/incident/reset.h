/* Detects that the last run ended with no clean stop, and that the device has booted since. While a
 * run lasts, a file beside the incidents says so. It holds the incident that the next boot would
 * record. */
#pragma once

#include "incident/incident_log.h"

/* Call this at the start of a run with a store. If it returns true, `reset` should be recorded. */
bool nb_reset_find(struct nb_incident_log *log, struct nb_incident *reset);

/* The first syncs the file, and sets errno on failure. The second removes it. */
NB_MUST_CHECK bool nb_reset_note_start(struct nb_incident_log *log, uint64_t now_ns);
void nb_reset_note_stop(struct nb_incident_log *log);

/* For a run that records no incidents. An earlier run's file would say nothing of this run's end.
 */
void nb_reset_forget(const struct nb_store *store);
