/* When to flush and when to stop. It reads no clock, so that a test can step it. */
#pragma once

#include "agent/config.h"

struct nb_schedule {
    uint64_t stop_ns; /* or NB_NEVER */
    uint64_t flush_ns;
    uint64_t interval_ns;
};

struct nb_schedule nb_schedule_start(const struct nb_config *config, uint64_t now_ns);

bool nb_schedule_is_over(const struct nb_schedule *schedule, uint64_t now_ns);

/* True once for each flush that is due. Flushes keep to their beat, and missed ones are skipped. */
bool nb_schedule_take_flush(struct nb_schedule *schedule, uint64_t now_ns);

uint64_t nb_schedule_next_ns(const struct nb_schedule *schedule);
