/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the programs for off-CPU time, events and the heap share.
 *
 * Counting is cheap and a stack is not, so they count everything and take stacks at a bounded rate.
 * For the sake of 32-bit ARM's JIT, no program divides, calls a function or uses an atomic. */
#pragma once

#include "python.h"

/* How many stacks may be ahead of the rate before a limiter starts to skip any. */
#define BURST_STACKS 7

/* A flag that the agent sets while it profiles. */
MAP(running, ARRAY, __u32, __u32, 1);

/* By CPU: the low 16 bits of its `copied_kib`, as of the last sample that the agent has read. */
MAP(copies_read, ARRAY, __u32, __u32, 0);

/* Waits are keyed by the task's address until it is freed; the other keys are below. */
MAP(threads, HASH, __u64, struct nb_bpf_thread, 0);

#define EVENTS_KEY(index) ((index) << 34 | 1ULL << 32 | (__u32)bpf_get_current_pid_tgid())
#define ENDED_KEY(tid) (2ULL << 32 | (tid))

static __always_inline int is_running(void)
{
    __u32 zero = 0;
    const __u32 *flag = bpf_map_lookup_elem(&running, &zero);
    return flag && *flag;
}

/* Stores the ids in the agent's pid namespace. False for a thread outside that namespace. */
static __always_inline int current_ids(struct bpf_pidns_info *ids)
{
    __u64 both = bpf_get_current_pid_tgid();
    *ids = (struct bpf_pidns_info){(__u32)both, both >> 32};
    return config.agent.inode == 0 ||
           bpf_get_ns_current_pid_tgid(config.agent.device, config.agent.inode, ids,
                                       sizeof(*ids)) == 0;
}

/* Returns the current thread's entry, added if need be; or NULL if the thread is not a target. */
static __always_inline struct nb_bpf_thread *
current_thread(__u64 key, enum nb_bpf_cause cause, __u32 event, struct nb_bpf_counts *count)
{
    struct bpf_pidns_info ids;
    if (!in_scope())
        return 0;
    struct nb_bpf_thread *known = bpf_map_lookup_elem(&threads, &key);
    if (known || !current_ids(&ids))
        return known;
    struct nb_bpf_thread thread = {.first_ns = bpf_ktime_get_boot_ns(),
                                   .event = event,
                                   .pid = ids.tgid,
                                   .tid = ids.pid,
                                   .cause = cause};
    if (bpf_map_update_elem(&threads, &key, &thread, BPF_ANY) != 0)
        count->untracked_hits++;
    return bpf_map_lookup_elem(&threads, &key);
}

/* A rate limiter: each stack moves `due_ns` on by one interval. Returns how often to halve the next
 * stack's chance, which is once for each interval by which `due_ns` is ahead beyond the burst. */
static __always_inline __u32 limiter_halvings(__u64 due_ns, __u64 now_ns, __u32 interval_log2)
{
    __u64 ahead = due_ns > now_ns ? (due_ns - now_ns) >> interval_log2 : 0;
    return ahead <= BURST_STACKS ? 0 : ahead > BURST_STACKS + 15 ? 15 : ahead - BURST_STACKS;
}

static __always_inline void limiter_charge(__u64 *due_ns, __u64 now_ns, __u32 interval_log2)
{
    *due_ns = (*due_ns > now_ns ? *due_ns : now_ns) + (1U << interval_log2);
}

static __always_inline int with_halved_chance(__u32 halvings)
{
    return halvings == 0 || (bpf_get_prandom_u32() & ((1U << halvings) - 1)) == 0;
}

/* True with the chance `part` / `whole`. The product fits, as no `whole` is above 2^47. */
static __always_inline int with_chance(__u64 part, __u64 whole)
{
    return part > whole * (bpf_get_prandom_u32() & 0xffff) >> 16;
}

/* ---- Sending ---- */

/* Whether the unread copies have used up their half of the CPU's ring. */
static __always_inline int is_ring_crowded(const struct nb_bpf_counts *count)
{
    __u32 cpu = count->cpu;
    const __u32 *read = bpf_map_lookup_elem(&copies_read, &cpu);
    return read && (__u16)(count->copied_kib - *read) >= config.unread_limit_kib;
}

/* False in a kernel thread, whose samples take little room in any tier. */
static __always_inline int has_user_stack(void *context)
{
    __u64 pc;
    return config.scope == NB_BPF_PROCESS || config.scope == NB_BPF_FAMILY ||
           bpf_get_stack(context, &pc, sizeof(pc), BPF_F_USER_STACK) > 0;
}

static __always_inline int send_numbered(void *context, const struct nb_bpf_counts *count,
                                         __u64 tier, struct nb_bpf_sample *sample)
{
    sample->copied_kib = count->copied_kib;
    return send_to(context, count->cpu * NB_BPF_TIER_COUNT + tier, sample, NB_BPF_SAMPLE_SIZE);
}

/* Sends a sample; false if the ring is full. Once the ring is crowded, it gets the smallest copy.
 */
static __always_inline int send(void *context, struct nb_bpf_counts *count,
                                struct nb_bpf_sample *sample)
{
    if (!is_ring_crowded(count)) {
        sample->has_frames = python_process() != 0;
        struct copy copy = {NB_BPF_DEFAULT_TIER, config.copy_sizes[NB_BPF_DEFAULT_TIER]};
        if (!has_user_stack(context))
            copy.size = 0;
        else if (config.has_task_registers)
            copy = copy_for_unknown(user_sp());
        __u64 kib = (copy.size + 1023) >> 10;
        count->copied_kib += kib;
        if (send_numbered(context, count, copy.tier, sample))
            return 1;
        count->copied_kib -= kib;
        sample->has_frames = 0;
    }
    return send_numbered(context, count, NB_BPF_SHALLOWEST_TIER, sample);
}

/* Call this last, after `send`. It may not return. */
static __always_inline void send_frames(void *context, void *programs,
                                        const struct nb_bpf_counts *count,
                                        const struct nb_bpf_sample *sample)
{
    if (config.has_python && sample->has_frames)
        walk_python(context, programs, count, user_sp());
}

static __always_inline int send_for_thread(void *context, struct nb_bpf_counts *count,
                                           struct nb_bpf_thread *thread,
                                           struct nb_bpf_sample *sample)
{
    int is_sent = send(context, count, sample);
    thread->stacks += is_sent;
    return is_sent;
}
