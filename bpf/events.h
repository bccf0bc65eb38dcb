/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Counts each thread's hits on the user's probes. */
#pragma once

#include "probe.h"

/* One stack every 2^18 ns, which is 3,800 a second for each CPU. */
#define EVENT_INTERVAL_LOG2 18

static __always_inline void count_event(void *context, void *python)
{
    struct nb_bpf_counts *count = cpu_counts();
    if (!count || !is_running() || (config.skip_idle && (__u32)bpf_get_current_pid_tgid() == 0))
        return;
    struct nb_bpf_thread *thread = current_thread(EVENTS_KEY, NB_BPF_EVENT, count);
    if (!thread)
        return;
    thread->totals[NB_BPF_CAPTURED]++;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u32 halvings =
        thread->totals[NB_BPF_CAPTURED] == 1
            ? 0
            : limiter_halvings(count->due_ns[NB_BPF_RATE_EVENTS], now_ns, EVENT_INTERVAL_LOG2);
    if (with_halved_chance(halvings)) {
        limiter_charge(&count->due_ns[NB_BPF_RATE_EVENTS], now_ns, EVENT_INTERVAL_LOG2);
        struct nb_bpf_sample sample = {.cause = NB_BPF_EVENT};
        sample.record.event =
            (struct nb_bpf_event){thread->totals[NB_BPF_CAPTURED], thread->stacks + 1, halvings};
        send_for_thread(context, count, thread, &sample);
        send_frames(context, python, count, &sample);
    }
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
    count_event(context, &python_for_trace);
    return 1; /* 0 would hide the hit from other programs' perf events */
}

SEC("kprobe")
int on_probe(void *context)
{
    count_event(context, &python_for_probe);
    return 0;
}
