#include "sampler/plain/sampled_event.h"

#include "os/clock.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SAMPLE_INTERVAL_NS (2 * NB_NS_PER_MS) /* on average, for one event on one CPU */
#define BURST_SAMPLES 64                      /* by which the samples may be ahead of that rate */
#define RELAX_NS (200 * NB_NS_PER_MS)         /* the least time over which a low rate is measured */
#define LARGEST_FACTOR 8 /* of one rise, so that a short burst does not hide what follows it */
#define LARGEST_PERIOD 100000

/* Threads often take turns, so a period with a small factor would always pick the same thread. */
static uint32_t without_small_factors(uint32_t period)
{
    while (period % 2 == 0 || period % 3 == 0 || period % 5 == 0)
        period++;
    return period;
}

uint32_t nb_sampled_event_period_for(uint64_t events, uint64_t elapsed_ns)
{
    const uint64_t samples = NB_MAX(elapsed_ns / SAMPLE_INTERVAL_NS, 1);
    return without_small_factors(
        (uint32_t)NB_MIN((events + samples - 1) / samples, LARGEST_PERIOD));
}

uint64_t nb_sampled_event_read(const struct nb_sampled_event *event)
{
    uint64_t count_and_id[2];
    return read(event->fd, count_and_id, sizeof(count_and_id)) == sizeof(count_and_id)
               ? NB_MAX(count_and_id[0], event->count)
               : event->count;
}

/* Sets the period that the rate since the mark asks for, within limits, and sets a new mark. */
static void retune(struct nb_sampled_event *event, uint64_t now_ns, uint32_t least, uint32_t most)
{
    const uint64_t count = nb_sampled_event_read(event);
    const uint32_t wanted = nb_sampled_event_period_for(count - NB_MIN(event->mark_count, count),
                                                        now_ns - event->mark_ns);
    const uint64_t period = without_small_factors(NB_MIN(NB_MAX(wanted, least), most));
    if (period != event->period && ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period) == 0)
        event->period = (uint32_t)period;
    event->longest_period = NB_MAX(event->longest_period, event->period);
    event->mark_count = count;
    event->mark_ns = now_ns;
}

uint64_t nb_sampled_event_note_sample(struct nb_sampled_event *event, uint64_t count,
                                      uint64_t time_ns)
{
    const uint64_t events = count - NB_MIN(event->count, count);
    event->count += events;
    event->longest_period = event->period;
    event->last_ns = time_ns;
    if (count > event->mark_count && time_ns > event->mark_ns &&
        (count - event->mark_count) / event->period >
            BURST_SAMPLES + (time_ns - event->mark_ns) / SAMPLE_INTERVAL_NS)
        retune(event, nb_clock_now_ns(), event->period + 1,
               NB_MIN(event->period * LARGEST_FACTOR, LARGEST_PERIOD));
    return events;
}

void nb_sampled_event_relax(struct nb_sampled_event *event, uint64_t now_ns)
{
    if (event->fd < 0 || now_ns < event->mark_ns + RELAX_NS)
        return;
    if (event->period > event->least_period) {
        retune(event, now_ns, event->least_period, event->period);
    } else {
        event->mark_count = event->count;
        event->mark_ns = now_ns;
    }
}
