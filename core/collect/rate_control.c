#include "collect/rate_control.h"

/* The rate drops after a short span over budget, but rises only after a span long enough to include
 * a flush. Beyond HISTORY_NS, the older half of the measurement is forgotten. */
#define SLOW_DOWN_NS NB_NS_PER_S
#define SPEED_UP_NS (12 * NB_NS_PER_S)
#define HISTORY_NS (30 * NB_NS_PER_S)

/* Fractions of the CPU budget: the load to aim for, and the load below which the rate rises. */
#define TARGET_LOAD 0.8
#define LOW_LOAD 0.5

struct nb_rate_control nb_rate_control_start(double percent, uint32_t frequency_hz, uint64_t now_ns,
                                             uint64_t cpu_ns)
{
    return (struct nb_rate_control){percent / 100, 1, NB_MIN(frequency_hz, NB_WEIGHT_LIMIT), now_ns,
                                    cpu_ns};
}

uint32_t nb_rate_control_step(struct nb_rate_control *rate_control, uint64_t now_ns,
                              uint64_t cpu_ns)
{
    const uint64_t span_ns = now_ns - rate_control->since_ns;
    if (rate_control->cpu_limit == 0 || span_ns < SLOW_DOWN_NS)
        return rate_control->weight;
    double load =
        (double)(cpu_ns - rate_control->cpu_since_ns) / (double)span_ns / rate_control->cpu_limit;
    double wanted = NB_MAX(rate_control->weight * load / TARGET_LOAD, rate_control->weight / 4.0);
    if (load > 1 || (load < LOW_LOAD && span_ns >= SPEED_UP_NS)) {
        rate_control->weight = (uint32_t)NB_MIN(wanted + 1, rate_control->max_weight);
        rate_control->since_ns = now_ns;
        rate_control->cpu_since_ns = cpu_ns;
    } else if (span_ns > HISTORY_NS) {
        rate_control->since_ns += span_ns / 2;
        rate_control->cpu_since_ns += (cpu_ns - rate_control->cpu_since_ns) / 2;
    }
    return rate_control->weight;
}
