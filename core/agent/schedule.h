/* When to flush, refresh the live views and stop. It reads no clock, so that a test can step it. */
#pragma once

#include "agent/config.h"

struct nb_schedule {
    uint64_t stop_ns; /* or NB_NEVER */
    uint64_t flush_ns;
    uint64_t interval_ns;
    uint64_t refresh_ns; /* of the live views; or NB_NEVER */
    uint64_t refresh_interval_ns;
};

/* `jitter` is a random number, so that devices which boot together do not flush together. */
struct nb_schedule nb_schedule_start(const struct nb_agent_config *config, uint64_t now_ns,
                                     uint64_t jitter);

/* Returns the delay before the first connection: random, or 0 if a user may be watching. */
uint64_t nb_schedule_connect_delay_ns(const struct nb_agent_config *config, bool on_terminal,
                                      uint64_t jitter);

/* `interval_ms` is 0 for the default. The next flush comes within the new interval. */
void nb_schedule_set_interval(struct nb_schedule *schedule, uint64_t interval_ms, uint64_t now_ns);

bool nb_schedule_is_over(const struct nb_schedule *schedule, uint64_t now_ns);

/* True once each time that it is due. The times keep their phase, and missed ones are skipped. */
bool nb_schedule_take_flush(struct nb_schedule *schedule, uint64_t now_ns);
bool nb_schedule_take_refresh(struct nb_schedule *schedule, uint64_t now_ns);

uint64_t nb_schedule_next_ns(const struct nb_schedule *schedule);
