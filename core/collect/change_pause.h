/* Decides how long process changes are left in their rings, when they keep coming.
 *
 * A change wakes the collector at once, so that a file is opened while its process lives. But the
 * kernel reports the changes of every process, and a wakeup costs as much as a hundred records. So
 * while the target is one process and only others' changes arrive, the pause between wakeups grows.
 * This code reads no clock, and the caller owns the struct. */
#pragma once

#include "base/base.h"

/* Start it zeroed. */
struct nb_change_pause {
    uint64_t last_ns; /* when changes were last read */
    uint64_t length_ns;
};

/* What one drain of the rings found. */
struct nb_changes_read {
    bool has_any;
    bool has_target;  /* some concerned a tracked process */
    bool was_crowded; /* a ring was over a third full */
};

/* Returns the time until which changes should not wake the collector. */
uint64_t nb_change_pause_step(struct nb_change_pause *pause, uint64_t now_ns,
                              struct nb_changes_read read);
