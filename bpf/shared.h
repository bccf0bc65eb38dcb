/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* All that the kernel programs and the agent agree on. */
#pragma once

#include <linux/types.h>

enum nb_bpf_scope {
    NB_BPF_EVERYTHING,
    NB_BPF_PROCESS,
    NB_BPF_FAMILY, /* a process and its descendants */
    NB_BPF_CGROUP,
};

/* The sampler's read-only data, set before it is loaded. */
struct nb_bpf_config {
    __u64 namespace_device; /* the process's pid namespace; 0 if the kernel has none */
    __u64 namespace_inode;
    __u32 pid; /* in that namespace */
    __u16 scope;
    __u16 skip_idle;
};

/* One for each CPU. */
struct nb_bpf_counts {
    __u64 taken;
    __u64 lost;      /* the ring was full */
    __u64 untracked; /* descendants that the family map had no room for */
};

/* What a sample carries beside the fields that perf adds. */
struct nb_bpf_sample {
    char thread[16];
    __u32 idle;
};

#define NB_BPF_NAME_SIZE 160

_Static_assert(sizeof(struct nb_bpf_config) == 24, "the same on every architecture");
_Static_assert(sizeof(struct nb_bpf_counts) == 24, "the same on every architecture");
_Static_assert(sizeof(struct nb_bpf_sample) == 20, "with perf's length field, a multiple of 8");
