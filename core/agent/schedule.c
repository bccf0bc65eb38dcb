#include "agent/schedule.h"

#include "os/clock.h"

/* A long run flushes even without an interval: receivers refuse old profiles, and the files of
 * exited programs are held open until a flush. */
#define DEFAULT_INTERVAL_MS 60000

static uint64_t interval_ns_of(uint64_t interval_ms)
{
    return (interval_ms ? interval_ms : DEFAULT_INTERVAL_MS) * NB_NS_PER_MS;
}

struct nb_schedule nb_schedule_start(const struct nb_agent_config *config, uint64_t now_ns,
                                     uint64_t jitter)
{
    uint64_t interval_ns = interval_ns_of(config->report->flush_interval_ms);
    return (struct nb_schedule){
        .stop_ns = config->duration_ms ? now_ns + config->duration_ms * NB_NS_PER_MS : NB_NEVER,
        .flush_ns = now_ns + (config->report->exports ? interval_ns / 2 + jitter % interval_ns
                                                      : interval_ns),
        .interval_ns = interval_ns,
        .refresh_ns = nb_report_has_live_view(config->report)
                          ? now_ns + config->report->refresh_ms * NB_NS_PER_MS
                          : NB_NEVER,
        .refresh_interval_ns = config->report->refresh_ms * NB_NS_PER_MS,
    };
}

uint64_t nb_schedule_connect_delay_ns(const struct nb_agent_config *config, bool on_terminal,
                                      uint64_t jitter)
{
    return on_terminal || config->collect->command || config->duration_ms
               ? 0
               : jitter % interval_ns_of(config->report->flush_interval_ms);
}

void nb_schedule_set_interval(struct nb_schedule *schedule, uint64_t interval_ms, uint64_t now_ns)
{
    schedule->interval_ns = interval_ns_of(interval_ms);
    schedule->flush_ns = NB_MIN(schedule->flush_ns, now_ns + schedule->interval_ns);
}

bool nb_schedule_is_over(const struct nb_schedule *schedule, uint64_t now_ns)
{
    return now_ns >= schedule->stop_ns;
}

static bool take_if_due(uint64_t *due_ns, uint64_t interval_ns, uint64_t now_ns)
{
    if (now_ns < *due_ns)
        return false;
    *due_ns += ((now_ns - *due_ns) / interval_ns + 1) * interval_ns;
    return true;
}

bool nb_schedule_take_flush(struct nb_schedule *schedule, uint64_t now_ns)
{
    return take_if_due(&schedule->flush_ns, schedule->interval_ns, now_ns);
}

bool nb_schedule_take_refresh(struct nb_schedule *schedule, uint64_t now_ns)
{
    return take_if_due(&schedule->refresh_ns, schedule->refresh_interval_ns, now_ns);
}

uint64_t nb_schedule_next_ns(const struct nb_schedule *schedule)
{
    return NB_MIN(NB_MIN(schedule->stop_ns, schedule->flush_ns), schedule->refresh_ns);
}
