// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* The least that a sample can cost the program that it lands in: it is only counted. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 target = 0;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} counts SEC(".maps");

SEC("perf_event")
int count(void *context __attribute__((unused)))
{
    __u32 only = 0;
    __u64 *samples = bpf_map_lookup_elem(&counts, &only);
    if (samples && bpf_get_current_pid_tgid() >> 32 == target)
        ++*samples;
    return 0;
}
