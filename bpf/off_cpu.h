/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Times every absence from the CPU.
 *
 * A stack is taken as the thread leaves, so that one which never comes back still shows. In a storm
 * most go without. Those are sampled when they are over, by their length: the user's stack is the
 * same then. */
#pragma once

#include "probe.h"

/* On leaving, 120 stacks a second for a thread and 950 for a CPU; on waking, 1,900 for a CPU. */
#define THREAD_PRICE 23
#define LEAVING_PRICE 20
#define WAKING_PRICE 19

/* While stacks are not scarce, a block of 2^this ns has its own, and eight times that of shorter
 * ones share one. */
#define LARGE_BLOCK 20

/* A block this long has its own stack however scarce they are. A thread has at most ten a second.
 */
#define ALWAYS_SHOWN_NS 100000000

static __always_inline int send_wait(void *context, struct nb_bpf_counts *count,
                                     struct nb_bpf_thread *thread, enum nb_bpf_total total)
{
    struct nb_bpf_sample sample = {
        .record.wait = {{thread->totals[0], thread->totals[1], thread->totals[2]},
                        thread->stacks + 1,
                        total},
        .cause = NB_BPF_BLOCK};
    return send_for_thread(context, count, thread, &sample);
}

static __always_inline void count_unshown(struct nb_bpf_thread *thread, __u64 away_ns, __u64 now_ns,
                                          struct nb_bpf_counts *count)
{
    __u64 large_ns =
        1ULL << (LARGE_BLOCK + thinning(count->due_ns[NB_BPF_WAKING], now_ns, WAKING_PRICE));
    if (away_ns >= large_ns || away_ns >= NB_BPF_LONG_NS) {
        thread->totals[NB_BPF_LONG] += away_ns;
        if (away_ns >= ALWAYS_SHOWN_NS || is_drawn(away_ns, large_ns)) {
            thread->owed = NB_BPF_LONG;
            count->owing_ns = away_ns;
        }
    } else {
        thread->totals[NB_BPF_SHORT] += away_ns;
        thread->owed =
            !thread->owed && is_drawn(away_ns, large_ns << 3) ? NB_BPF_SHORT : thread->owed;
    }
}

static __always_inline void come_back(__u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    count->owing_task = count->owing_ns = 0;
    if (!thread || thread->since_ns == 0)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u64 away_ns = now_ns - thread->since_ns;
    thread->since_ns = 0;
    if (away_ns >= config.least_block_ns && away_ns <= config.most_block_ns) {
        if (thread->is_shown)
            thread->totals[NB_BPF_SHOWN] += away_ns;
        else
            count_unshown(thread, away_ns, now_ns, count);
    }
    if (thread->owed)
        count->owing_task = task;
}

static __always_inline void leave(void *context, __u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = own_thread(task, NB_BPF_BLOCK, count);
    if (!thread || thread->has_ended)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u32 halvings = thinning(thread->due_ns, now_ns, THREAD_PRICE) +
                     thinning(count->due_ns[NB_BPF_LEAVING], now_ns, LEAVING_PRICE);
    thread->is_shown = 0;
    if ((thread->due_ns == 0 || is_picked(halvings)) && !is_ring_crowded(count)) {
        charge(&thread->due_ns, now_ns, THREAD_PRICE);
        charge(&count->due_ns[NB_BPF_LEAVING], now_ns, LEAVING_PRICE);
        thread->is_shown = send_wait(context, count, thread, NB_BPF_SHOWN);
    }
    thread->since_ns = now_ns;
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    struct nb_bpf_counts *count = own_counts();
    if (!count || !is_running())
        return 0;
    come_back(task_key(context->args[2]), count);
    if ((__u32)bpf_get_current_pid_tgid() != 0)
        leave(context, task_key(context->args[1]), count);
    return 0;
}

/* At the scheduler's exit; or, before Linux 6.15, a system call's. */
SEC("raw_tp/sched_exit_tp")
int on_waking(void *context)
{
    struct nb_bpf_counts *count = own_counts();
    if (!count || count->owing_task == 0)
        return 0;
    __u64 task = count->owing_task;
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    count->owing_task = 0;
    if (!thread || !is_running())
        return 0;
    charge(&count->due_ns[NB_BPF_WAKING], bpf_ktime_get_boot_ns(), WAKING_PRICE);
    if (!send_wait(context, count, thread, thread->owed) && count->owing_ns != 0) {
        thread->totals[NB_BPF_LONG] -= count->owing_ns; /* or another stack would stand for it */
        thread->unsent_ns += count->owing_ns;
        thread->unsent_stacks++;
    }
    thread->owed = 0;
    return 0;
}

/* The entry stays until the task is freed, so that its last switch starts no block. */
static __always_inline void end_thread(__u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = own_thread(task, NB_BPF_BLOCK, count);
    if (thread)
        thread->has_ended = NB_BPF_EXITED;
}

/* The task's address will soon be another's, so its totals wait for the agent under another key.
 * The old entry goes first: a thread never takes two, even when all of a full map end at once.
 * After the run nothing moves, or the agent's last reading could miss an entry. */
static __always_inline void free_thread(__u64 task)
{
    const struct nb_bpf_thread *found = bpf_map_lookup_elem(&threads, &task);
    struct nb_bpf_counts *count = own_counts();
    if (!found || !count || !is_running())
        return;
    struct nb_bpf_thread thread = *found;
    __u64 key = ENDED_KEY(thread.tid);
    thread.has_ended = NB_BPF_FREED;
    bpf_map_delete_elem(&threads, &task);
    if (bpf_map_update_elem(&threads, &key, &thread, BPF_ANY) != 0)
        count->untracked_hits++;
}
