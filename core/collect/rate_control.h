/* Keeps the agent within --cpu-budget, by choosing the weight: how many periods each sample stands
 * for. It reads no clock, so that a test can step it. */
#pragma once

#include "base/base.h"

#define NB_WEIGHT_LIMIT 64

struct nb_rate_control {
    double cpu_limit; /* a fraction of one CPU; 0 for no limit */
    uint32_t weight, max_weight;
    uint64_t since_ns, cpu_since_ns; /* the time and the CPU time at the measurement's start */
};

/* The weight is limited so that the frequency never falls below 1 Hz. */
struct nb_rate_control nb_rate_control_start(double percent, uint32_t frequency_hz, uint64_t now_ns,
                                             uint64_t cpu_ns);

/* `cpu_ns` is the CPU time that the agent has used so far. Returns the weight to go on with. */
uint32_t nb_rate_control_step(struct nb_rate_control *rate_control, uint64_t now_ns,
                              uint64_t cpu_ns);
