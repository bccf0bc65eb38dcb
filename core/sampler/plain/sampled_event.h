/* A perf event that counts one CPU's context switches or page faults, and takes a sample once in a
 * period. Without eBPF nothing in the kernel can limit the rate of stacks, so the period follows
 * the rate of the events. The caller owns the struct, and the struct owns its descriptor. */
#pragma once

#include "base/base.h"

struct nb_sampled_event {
    int fd;                        /* -1 if the event is not in use */
    uint32_t last_tid;             /* of the latest sample, if that was the target's; or 0 */
    uint32_t period, least_period; /* in events */
    uint32_t longest_period;       /* since the latest sample */
    uint64_t last_ns;              /* of the latest sample */
    uint64_t id;                   /* the kernel's, which each sample carries */
    uint64_t count;                /* how many events have been accounted for */
    uint64_t mark_count, mark_ns;  /* where the measurement of the rate began */
};

/* Returns the events since the previous sample, with this one. Raises the period if samples come
 * too fast. `count` is the kernel's, from the sample. */
uint64_t nb_sampled_event_note_sample(struct nb_sampled_event *event, uint64_t count,
                                      uint64_t time_ns);

/* Call this a few times a second. Lowers the period if the events have become rarer. */
void nb_sampled_event_relax(struct nb_sampled_event *event, uint64_t now_ns);

/* Returns the kernel's count, or `event->count` if it cannot be read. Interrupts the event's CPU.
 */
uint64_t nb_sampled_event_read(const struct nb_sampled_event *event);

/* Returns the period at which `events` in `elapsed_ns` would give the wanted rate of samples. */
uint32_t nb_sampled_event_period_for(uint64_t events, uint64_t elapsed_ns);
