/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Times every wait, which is a span that a thread spends off the CPU.
 *
 * A stack is captured at switch-out, so that a thread which never wakes still shows. When switches
 * are frequent, the rate limiters skip most captures. The uncaptured waits are sampled by their
 * length at wakeup, when the user stack is still the same. */
#pragma once

#include "probe.h"

/* Log2 of the nanoseconds between stacks. At switch-out that allows 120 a second for a thread and
 * 950 for a CPU; at wakeup, 1,900 for a CPU. */
#define THREAD_INTERVAL_LOG2 23
#define SWITCH_OUT_INTERVAL_LOG2 20
#define WAKEUP_INTERVAL_LOG2 19

/* Log2 of nanoseconds. Below the rate limit, an uncaptured wait this long (1 ms) gets a stack.
 * Shorter waits get one stack for each eight times that length. */
#define LONG_WAIT_LOG2 20

/* A wait this long gets a stack whatever the rate limit. A thread has at most ten a second. */
#define ALWAYS_SAMPLED_NS 100000000

static __always_inline void send_wait_pieces(void *context, struct nb_bpf_counts *count,
                                             const struct nb_bpf_thread *thread,
                                             struct nb_bpf_sample *sample)
{
    const struct nb_bpf_stack_end *end = end_of(thread->tid);
    struct nb_bpf_piece *piece =
        end && end->extra.kind && !is_ring_crowded(count) ? begin_pieces(PIECES_OF_WAIT) : 0;
    __u64 unused;
    if (!piece)
        return;
    send_range(context, count, piece,
               find_extra(context, count, piece, &end->extra, user_sp(), &unused));
    sample->piece_count = piece->index;
    count->copied_kib += (__u64)piece->index * (NB_BPF_PAGE_SIZE >> 10);
}

static __always_inline int send_wait(void *context, struct nb_bpf_counts *count,
                                     struct nb_bpf_thread *thread, enum nb_bpf_total total,
                                     struct nb_bpf_sample *sample)
{
    const __u64 which = total == NB_BPF_LONG    ? NB_BPF_LONG
                        : total == NB_BPF_SHORT ? NB_BPF_SHORT
                                                : NB_BPF_CAPTURED;
    const int is_wakeup = which != NB_BPF_CAPTURED;
    *sample = (struct nb_bpf_sample){
        .record.wait = {which == NB_BPF_LONG ? thread->totals[NB_BPF_LONG]
                        : is_wakeup          ? thread->totals[NB_BPF_SHORT]
                                             : thread->totals[NB_BPF_CAPTURED],
                        count->pending_end_ns, is_wakeup ? count->pending_wait_ns : 0,
                        is_wakeup ? count->pending_runnable : thread->runnable, thread->stacks + 1,
                        which},
        .cause = NB_BPF_WAIT};
    send_wait_pieces(context, count, thread, sample);
    return send_for_thread(context, count, thread, sample);
}

static __always_inline void count_uncaptured(struct nb_bpf_thread *thread, __u64 wait_ns,
                                             __u64 now_ns, struct nb_bpf_counts *count)
{
    __u64 long_ns = 1ULL << (LONG_WAIT_LOG2 + limiter_halvings(count->due_ns[NB_BPF_RATE_WAKEUP],
                                                               now_ns, WAKEUP_INTERVAL_LOG2));
    if (wait_ns >= long_ns || wait_ns >= NB_BPF_LONG_NS) {
        thread->totals[NB_BPF_LONG] += wait_ns;
        if (wait_ns >= ALWAYS_SAMPLED_NS || with_chance(wait_ns, long_ns)) {
            thread->pending_total = NB_BPF_LONG;
            count->pending_wait_ns = wait_ns;
        }
    } else {
        thread->totals[NB_BPF_SHORT] += wait_ns;
        thread->pending_total = !thread->pending_total && with_chance(wait_ns, long_ns << 3)
                                    ? NB_BPF_SHORT
                                    : thread->pending_total;
    }
}

/* Whether the thread that leaves the CPU is known to block: it is not preempted, and not running.
 */
static __always_inline int is_blocking(const struct bpf_raw_tracepoint_args *context)
{
    return config.has_switch_state && !context->args[0] && context->args[3];
}

/* A thread that was not woken has been ready to run for all of its wait. But if the thread is known
 * to have blocked, the kernel has left its wakeup unreported. */
static __always_inline __u32 runnable_part(const struct nb_bpf_thread *thread, __u64 now_ns)
{
    const __u64 ready_ns = thread->woken_ns > thread->since_ns ? thread->woken_ns
                           : thread->has_blocked               ? now_ns
                                                               : thread->since_ns;
    const __u64 units = now_ns > ready_ns ? ((now_ns - ready_ns) >> NB_BPF_RUNNABLE_SHIFT) + 1 : 0;
    return units >> 32 ? 0xffffffff : units;
}

static __always_inline void switch_in(__u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    count->running_task = task;
    count->pending_task = count->pending_wait_ns = 0;
    if (!thread || thread->since_ns == 0)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u64 wait_ns = now_ns - thread->since_ns;
    count->pending_end_ns = now_ns;
    count->pending_runnable = config.notes_wakeups ? runnable_part(thread, now_ns) : 0;
    thread->since_ns = 0;
    if (wait_ns >= config.min_wait_ns && wait_ns <= config.max_wait_ns) {
        if (thread->is_captured) {
            thread->runnable = count->pending_runnable;
            thread->totals[NB_BPF_CAPTURED] += wait_ns;
        } else {
            count_uncaptured(thread, wait_ns, now_ns, count);
        }
    }
    if (thread->pending_total)
        count->pending_task = task;
}

static __always_inline void switch_out(void *context, __u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = current_thread(task, NB_BPF_WAIT, 0, count);
    if (!thread || thread->has_ended)
        return;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u32 halvings =
        limiter_halvings(thread->due_ns, now_ns, THREAD_INTERVAL_LOG2) +
        limiter_halvings(count->due_ns[NB_BPF_RATE_SWITCH_OUT], now_ns, SWITCH_OUT_INTERVAL_LOG2);
    struct nb_bpf_sample sample = {0};
    thread->is_captured = 0;
    if ((thread->due_ns == 0 || with_halved_chance(halvings)) && !is_ring_crowded(count)) {
        limiter_charge(&thread->due_ns, now_ns, THREAD_INTERVAL_LOG2);
        limiter_charge(&count->due_ns[NB_BPF_RATE_SWITCH_OUT], now_ns, SWITCH_OUT_INTERVAL_LOG2);
        thread->is_captured = send_wait(context, count, thread, NB_BPF_CAPTURED, &sample);
    }
    thread->since_ns = now_ns;
    thread->has_blocked = is_blocking(context);
    send_frames(context, &python_for_wait, count, &sample);
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *context)
{
    struct nb_bpf_counts *count = cpu_counts();
    if (!count || !is_running())
        return 0;
    switch_in(task_key(context->args[2]), count);
    if ((__u32)bpf_get_current_pid_tgid() != 0)
        switch_out(context, task_key(context->args[1]), count);
    return 0;
}

SEC("raw_tp/sched_wakeup")
int on_wakeup(struct bpf_raw_tracepoint_args *context)
{
    __u64 task = task_key(context->args[0]);
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    if (thread && thread->woken_ns <= thread->since_ns)
        thread->woken_ns = bpf_ktime_get_boot_ns();
    return 0;
}

/* A kernel may leave a switch unreported, and the wait that it ends must not be lost. */
static __always_inline void catch_up_with_switch(struct nb_bpf_counts *count)
{
    const __u64 task = task_key(bpf_get_current_task());
    if (task != count->running_task && is_running())
        switch_in(task, count);
}

/* Sends the pending stack. Before Linux 6.15 it is attached to the exit from system calls. */
SEC("raw_tp/sched_exit_tp")
int on_waking(void *context)
{
    struct nb_bpf_counts *count = cpu_counts();
    if (count && config.has_task_registers)
        catch_up_with_switch(count);
    if (!count || count->pending_task == 0)
        return 0;
    __u64 task = count->pending_task;
    struct nb_bpf_thread *thread = bpf_map_lookup_elem(&threads, &task);
    count->pending_task = 0;
    if (!thread || !is_running())
        return 0;
    limiter_charge(&count->due_ns[NB_BPF_RATE_WAKEUP], bpf_ktime_get_boot_ns(),
                   WAKEUP_INTERVAL_LOG2);
    struct nb_bpf_sample sample;
    if (!send_wait(context, count, thread, thread->pending_total, &sample) &&
        count->pending_wait_ns != 0) {
        thread->totals[NB_BPF_LONG] -=
            count->pending_wait_ns; /* or another stack would get this time */
        thread->stackless_ns += count->pending_wait_ns;
        thread->stackless_waits++;
    }
    thread->pending_total = 0;
    send_frames(context, &python_for_wait, count, &sample);
    return 0;
}

/* Marks the thread as exited. The entry stays, so that the last switch-out starts no wait. */
static __always_inline void end_thread(__u64 task, struct nb_bpf_counts *count)
{
    struct nb_bpf_thread *thread = current_thread(task, NB_BPF_WAIT, 0, count);
    if (thread)
        thread->has_ended = NB_BPF_EXITED;
}

/* Moves a freed task's totals to another key, since its address will be reused. The old entry is
 * deleted first, so that a full map has room for the new one. After the run no entry moves, or the
 * agent's last reading could miss it. */
static __always_inline void free_thread(__u64 task)
{
    const struct nb_bpf_thread *found = bpf_map_lookup_elem(&threads, &task);
    struct nb_bpf_counts *count = cpu_counts();
    if (!found || !count || !is_running())
        return;
    struct nb_bpf_thread thread = *found;
    __u64 key = ENDED_KEY(thread.tid);
    thread.has_ended = NB_BPF_FREED;
    bpf_map_delete_elem(&threads, &task);
    if (bpf_map_update_elem(&threads, &key, &thread, BPF_ANY) != 0)
        count->untracked_hits++;
}
