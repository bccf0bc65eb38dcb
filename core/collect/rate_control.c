#include "collect/rate_control.h"

/* It slows down soon, and speeds up only after a span that has had a flush in it. */
#define SLOWING_NS NB_NS_PER_S
#define HASTENING_NS (12 * NB_NS_PER_S)
#define MEMORY_NS (30 * NB_NS_PER_S)

/* Parts of the budget: what it aims for, and below what it speeds up. */
#define AIM 0.8
#define SLACK 0.5

struct nb_governor nb_governor_start(double percent, uint32_t frequency_hz, uint64_t now_ns,
                                     uint64_t cpu_ns)
{
    return (struct nb_governor){percent / 100, 1, NB_MIN(frequency_hz, NB_WEIGHT_LIMIT), now_ns,
                                cpu_ns};
}

uint32_t nb_governor_step(struct nb_governor *governor, uint64_t now_ns, uint64_t cpu_ns)
{
    const uint64_t span_ns = now_ns - governor->since_ns;
    if (governor->share == 0 || span_ns < SLOWING_NS)
        return governor->weight;
    double load = (double)(cpu_ns - governor->cpu_since_ns) / (double)span_ns / governor->share;
    double wanted = NB_MAX(governor->weight * load / AIM, governor->weight / 4.0);
    if (load > 1 || (load < SLACK && span_ns >= HASTENING_NS)) {
        governor->weight = (uint32_t)NB_MIN(wanted + 1, governor->most_weight);
        governor->since_ns = now_ns;
        governor->cpu_since_ns = cpu_ns;
    } else if (span_ns > MEMORY_NS) {
        governor->since_ns += span_ns / 2;
        governor->cpu_since_ns += (cpu_ns - governor->cpu_since_ns) / 2;
    }
    return governor->weight;
}
