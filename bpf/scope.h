/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What every program uses: the test of whether the current task is a target, and the sending of
 * samples to perf's rings. No kernel structure is read, so no BTF is needed. */
#pragma once

#include "shared.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

const volatile struct nb_bpf_config config = {0}; /* NOLINT(misc-definitions-in-headers) */

/* Defines a map. A `capacity` of 0 is replaced by the agent before it loads the programs. */
#define MAP(name, kind, key, value, capacity)                                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_##kind);                                                         \
        __uint(max_entries, capacity);                                                             \
        __uint(key_size, sizeof(key));                                                             \
        __uint(value_size, sizeof(value));                                                         \
    } name SEC(".maps")

MAP(rings, PERF_EVENT_ARRAY, __u32, __u32, 0);

MAP(counts, PERCPU_ARRAY, __u32, struct nb_bpf_counts, 1);

/* The target's descendants, by task address: reading a new task's pid would need its layout. */
MAP(family, HASH, __u64, __u8, 0);

MAP(cgroup, CGROUP_ARRAY, __u32, __u32, 1);

static __always_inline struct nb_bpf_counts *cpu_counts(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&counts, &zero);
}

static __always_inline int is_process(const volatile struct nb_bpf_process *target)
{
    struct bpf_pidns_info ids = {.tgid = bpf_get_current_pid_tgid() >> 32};
    if (target->pid_namespace.inode != 0 &&
        bpf_get_ns_current_pid_tgid(target->pid_namespace.device, target->pid_namespace.inode, &ids,
                                    sizeof(ids)) != 0)
        return 0;
    return ids.tgid == target->pid;
}

static __always_inline int in_process(void)
{
    for (__u64 i = 0; i < NB_BPF_PID_LIMIT && i < config.target_count; i++) {
        if (is_process(&config.targets[i]))
            return 1;
    }
    return 0;
}

/* Returns a task's address in one form: a 32-bit kernel sometimes sign-extends a pointer, and
 * sometimes does not. No 64-bit kernel's address has a high half of zero. */
static __always_inline __u64 task_key(__u64 task)
{
    return task >> 32 == 0 ? (__u64)(__s64)(__s32)task : task;
}

static __always_inline int is_descendant(void)
{
    __u64 task = task_key(bpf_get_current_task());
    return bpf_map_lookup_elem(&family, &task) != 0;
}

/* The verifier removes the branches that the configuration rules out, and their maps with them. */
static __always_inline int in_scope(void)
{
    if (config.scope == NB_BPF_PROCESS || config.scope == NB_BPF_FAMILY)
        return in_process() || (config.scope == NB_BPF_FAMILY && is_descendant());
    if (config.scope == NB_BPF_CGROUP)
        return bpf_current_task_under_cgroup(&cgroup, 0) == 1;
    return 1;
}

/* Sends a sample, to which perf adds the stacks and the registers. False if the ring is full. */
static __always_inline int send_to(void *context, __u64 ring, struct nb_bpf_sample *sample,
                                   __u64 size)
{
    bpf_get_current_comm(sample->thread, sizeof(sample->thread));
    return bpf_perf_event_output(context, &rings, ring, sample, size) == 0;
}
