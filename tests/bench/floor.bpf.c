// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Two yardsticks for what a sample costs the program that it lands in. They run on x86-64. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define FRAME_LIMIT 128
#define RBP 4 /* in struct pt_regs */

char licence[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 target = 0;

struct walk {
    __u64 samples;
    __u64 frames[FRAME_LIMIT];
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} walks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, __u64);
} rules SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
} rings SEC(".maps");

static __always_inline struct walk *count_sample(void)
{
    __u32 only = 0;
    struct walk *walk = bpf_map_lookup_elem(&walks, &only);
    if (!walk || bpf_get_current_pid_tgid() >> 32 != target)
        return 0;
    walk->samples++;
    return walk;
}

/* The floor. */
SEC("perf_event")
int count(void *context __attribute__((unused)))
{
    count_sample();
    return 0;
}

/* The least that unwinding in the kernel could cost: for each frame one look into a cache of rules
 * and one read of the stack; never a miss, a mapping to find, or a copy. */
SEC("perf_event")
int walk(const __u64 *context)
{
    struct walk *walk = count_sample();
    __u64 record[2] = {context[RBP]};
    __u32 depth = 0;
    for (; walk && depth < FRAME_LIMIT; depth++) {
        if (bpf_probe_read_user(record, sizeof(record), (const void *)record[0]) != 0)
            break;
        walk->frames[depth] = record[1] + (bpf_map_lookup_elem(&rules, &record[1]) != 0);
        if (record[0] < 4096) /* the root's */
            break;
    }
    if (walk)
        bpf_perf_event_output((void *)context, &rings, BPF_F_CURRENT_CPU, walk,
                              sizeof(walk->samples) * (1 + (depth & (FRAME_LIMIT - 1))));
    return 0;
}
