/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Times every absence from the CPU. A stack is taken as the thread leaves, so that one which never
 * comes back still shows. */
#pragma once

#include "probe.h"

/* 120 stacks a second for a thread, and 950 for a CPU. */
#define THREAD_PRICE 23
#define CPU_PRICE 20

static __always_inline void come_back(__u64 task)
{
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    if (!thread || thread->since_ns == 0)
        return;
    __u64 away_ns = bpf_ktime_get_boot_ns() - thread->since_ns;
    thread->since_ns = 0;
    if (away_ns < config.least_block_ns || away_ns > config.most_block_ns)
        return;
    if (thread->is_shown)
        thread->totals[NB_BPF_SHOWN] += away_ns;
    else if (away_ns >= NB_BPF_LONG_NS)
        thread->totals[NB_BPF_LONG] += away_ns;
    else
        thread->totals[NB_BPF_SHORT] += away_ns;
}

static __always_inline void leave(void *context, __u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = own_thread(task, NB_BPF_BLOCK, count);
    if (!thread || thread->has_ended)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u32 halvings = thinning(thread->due_ns, now_ns, THREAD_PRICE) +
                     thinning(count->due_ns[NB_BPF_BLOCK], now_ns, CPU_PRICE);
    thread->is_shown = 0;
    if (is_picked(halvings)) {
        charge(&thread->due_ns, now_ns, THREAD_PRICE);
        charge(&count->due_ns[NB_BPF_BLOCK], now_ns, CPU_PRICE);
        thread->is_shown = send_thread(context, thread, halvings);
    }
    thread->since_ns = now_ns;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    struct nb_bpf_counts *count = own_counts();
    if (!count || !is_running())
        return 0;
    come_back(task_key(context->args[2]));
    if ((__u32)bpf_get_current_pid_tgid() != 0)
        leave(context, task_key(context->args[1]), count);
    return 0;
}

/* Its totals wait for the agent under another key, as its address will soon be another's. The old
 * entry stays until the task is freed, so that its last switch starts no block. */
static __always_inline void end_thread(__u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = own_thread(task, NB_BPF_BLOCK, count);
    __u64 key = ENDED_KEY;
    if (!thread)
        return;
    thread->has_ended = 1;
    if (bpf_map_update_elem(&threads, &key, thread, BPF_ANY) != 0)
        count->untracked_hits++;
    thread->tid = 0; /* which the agent passes over */
}
