// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Finds the symbol at a kernel address. The program is never attached: the agent runs it. */
#include "shared.h"

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char licence[] SEC("license") = "Dual BSD/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, NB_BPF_NAME_SIZE);
} ksym_name SEC(".maps");

SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%ps";
    __u64 address = context->args[0];
    __u32 zero = 0;
    char *name = bpf_map_lookup_elem(&ksym_name, &zero);
    return name && bpf_snprintf(name, NB_BPF_NAME_SIZE, format, &address, sizeof(address)) > 0;
}
