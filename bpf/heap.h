/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Samples the malloc family by bytes, and tracks the sampled allocations until they are freed. */
#pragma once

#include "probe.h"
#include "probed_calls.h"

/* 2^18 ns: 3,800 stacks a second for a CPU's small allocations. Large ones are all sampled. */
#define SMALL_INTERVAL_LOG2 18

/* The bits in a sample's byte count. A sample stands for up to three strides of 1.5 times the
 * sampling interval, which has 32 bits and may be doubled 15 times. */
#define QUOTIENT_BITS 50

/* A thread's outermost call into the allocator, which may call itself. */
struct call {
    __u64 sp, size;
    __u64 out; /* where posix_memalign leaves the address */
    __u64 old_address;
    struct nb_bpf_allocation_weight old_weight;
};

MAP(calls, HASH, __u32, struct call, 0);

MAP(allocations, HASH, struct nb_bpf_allocation_key, struct nb_bpf_allocation_weight, 0);

/* Reads a saved register. It uses a helper, so that one build serves every architecture. */
static __always_inline __u64 word_at(const void *context, __u8 offset)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof(word), (const char *)context + offset);
    return config.registers.word_size == 8 ? word : (__u32)word;
}

static __always_inline __u64 argument(const void *context, int which)
{
    return word_at(context, config.registers.arguments[which]);
}

/* If the allocation was sampled, removes it from the map and stores its weight. */
static __always_inline void forget_allocation(__u64 address,
                                              struct nb_bpf_allocation_weight *weight)
{
    struct bpf_pidns_info ids;
    if (address == 0 || !current_ids(&ids))
        return;
    struct nb_bpf_allocation_key key = {address, ids.tgid};
    const struct nb_bpf_allocation_weight *found = bpf_map_lookup_elem(&allocations, &key);
    if (!found)
        return;
    *weight = *found;
    bpf_map_delete_elem(&allocations, &key);
}

/* ---- At the allocator's entry ---- */

/* Saves the call. realloc's old address is forgotten now, as another thread may soon reuse it. */
static __always_inline int enter(void *context, struct call call)
{
    __u32 tid = bpf_get_current_pid_tgid();
    struct nb_bpf_counts *count = cpu_counts();
    if (!count || !is_running() || !in_scope())
        return 0;
    const struct call *outer = bpf_map_lookup_elem(&calls, &tid);
    call.sp = word_at(context, config.registers.sp);
    const int is_outermost = !outer || call.sp > outer->sp;
    note_probed_call(context, is_outermost);
    if (!is_outermost)
        return 0;
    forget_allocation(call.old_address, &call.old_weight);
    if (bpf_map_update_elem(&calls, &tid, &call, BPF_ANY) != 0)
        count->untracked_hits++;
    return 0;
}

SEC("kprobe")
int on_malloc(void *context)
{
    return enter(context, (struct call){.size = argument(context, 0)});
}

/* A product that overflows is never used, since calloc then returns NULL. */
SEC("kprobe")
int on_calloc(void *context)
{
    return enter(context, (struct call){.size = argument(context, 0) * argument(context, 1)});
}

SEC("kprobe")
int on_realloc(void *context)
{
    return enter(context,
                 (struct call){.size = argument(context, 1), .old_address = argument(context, 0)});
}

SEC("kprobe")
int on_memalign(void *context)
{
    return enter(context, (struct call){.size = argument(context, 1)});
}

SEC("kprobe")
int on_posix_align(void *context)
{
    return enter(context, (struct call){.size = argument(context, 2), .out = argument(context, 0)});
}

SEC("kprobe")
int on_free(void *context)
{
    struct nb_bpf_allocation_weight unused;
    note_probed_call(context, 0);
    if (is_running())
        forget_allocation(argument(context, 0), &unused);
    return 0;
}

/* ---- At the allocator's return ---- */

/* Returns the bytes that a small allocation stands for, or 0. Sampling points lie at random strides
 * in the stream of allocated bytes, and an allocation with a point stands for its stride. */
static __always_inline __u64 weigh_small(struct nb_bpf_counts *count, __u64 size, __u64 now_ns)
{
    __u64 *due_ns = &count->due_ns[NB_BPF_RATE_SMALL_ALLOCATIONS];
    __u64 mean = (__u64)config.heap_sample_bytes
                 << limiter_halvings(*due_ns, now_ns, SMALL_INTERVAL_LOG2);
    __u64 weight = 0;
    for (int point = 0; point < 3 && size > count->bytes_left; point++) {
        size -= count->bytes_left;
        weight += count->stride_bytes;
        count->stride_bytes = (mean >> 1) + (mean * (bpf_get_prandom_u32() & 0xffff) >> 16) + 1;
        count->bytes_left = count->stride_bytes;
    }
    count->bytes_left -= size < count->bytes_left ? size : count->bytes_left;
    if (weight > 0)
        limiter_charge(due_ns, now_ns, SMALL_INTERVAL_LOG2);
    return weight;
}

/* Returns `bytes` / `size`, rounded at random so that sums are unbiased. Both are below
 * 2^QUOTIENT_BITS. The long division has no branches, whose combinations the verifier would try. */
static __always_inline __u64 objects_in(__u64 bytes, __u64 size)
{
    __u64 dividend = bytes + (size * (bpf_get_prandom_u32() & 0xffff) >> 16);
    __u64 quotient = 0;
    __u64 remainder = 0;
#pragma nounroll
    for (int bit = QUOTIENT_BITS - 1; bit >= 0; bit--) {
        remainder = remainder << 1 | (dividend >> bit & 1);
        __u64 difference = size - 1 - remainder;
        __asm__ volatile("" : "+r"(difference)); /* or clang would put the branches back */
        __u64 fits = difference >> 63;
        remainder -= size & -fits;
        quotient = quotient << 1 | fits;
    }
    return quotient;
}

/* An allocation whose sample finds the ring full stays in the map, and is added to the CPU's
 * `stackless` counts. The agent reports it from those counts, under [dropped]. */
static __always_inline void sample_allocation(void *context, struct nb_bpf_allocation_key *key,
                                              __u64 size)
{
    struct nb_bpf_counts *count = cpu_counts();
    __u64 now_ns = bpf_ktime_get_boot_ns();
    if (!count)
        return;
    struct nb_bpf_allocation_weight weight = {now_ns & ~(__u64)NB_BPF_STACKLESS, 1, size};
    if (size < config.heap_sample_bytes) {
        weight.bytes = weigh_small(count, size, now_ns);
        if (weight.bytes == 0)
            return;
        weight.objects = objects_in(weight.bytes, size);
    }
    if (bpf_map_update_elem(&allocations, key, &weight, BPF_ANY) != 0)
        count->untracked_allocations++;

    struct nb_bpf_sample sample = {
        .record.allocation = {key->address, weight.objects, weight.bytes, weight.stamp},
        .cause = NB_BPF_ALLOCATION};
    if (send(context, count, &sample)) {
        send_frames(context, &python_for_probe, count, &sample);
        return;
    }
    struct nb_bpf_allocation_weight *kept = bpf_map_lookup_elem(&allocations, key);
    if (kept)
        kept->stamp |= NB_BPF_STACKLESS;
    count->stackless_bytes += weight.bytes;
    count->stackless_objects += weight.objects;
    count->stackless_samples++;
}

static __always_inline __u64 address_from(const void *context, const struct call *call)
{
    __u64 result = word_at(context, config.registers.result);
    __u64 address = 0;
    if (call->out == 0)
        return result;
    if ((__u32)result == 0) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        bpf_probe_read_user(&address, config.registers.word_size == 8 ? 8 : 4, (void *)call->out);
    return address;
}

SEC("kprobe")
int on_allocated(void *context)
{
    struct bpf_pidns_info ids;
    __u32 tid = bpf_get_current_pid_tgid();
    const struct call *found = bpf_map_lookup_elem(&calls, &tid);
    if (!found || word_at(context, config.registers.sp) < found->sp)
        return 0;
    struct call call = *found;
    bpf_map_delete_elem(&calls, &tid);
    if (call.size == 0 || !is_running() || !current_ids(&ids))
        return 0;

    struct nb_bpf_allocation_key key = {address_from(context, &call), ids.tgid};
    if (key.address != 0) {
        sample_allocation(context, &key, call.size);
    } else if (call.old_weight.stamp != 0) { /* a failed realloc keeps the old allocation */
        key.address = call.old_address;
        bpf_map_update_elem(&allocations, &key, &call.old_weight, BPF_ANY);
    }
    return 0;
}
