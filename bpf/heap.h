/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Samples the malloc family by bytes, and keeps the sampled blocks until they are freed. */
#pragma once

#include "probe.h"

/* 3,800 stacks a second for a CPU's small blocks, and 1,900 for its large ones. */
#define SMALL_PRICE 18
#define LARGE_PRICE 19

/* A thread's outermost call into the allocator, which may call itself. */
struct call {
    __u64 sp, size;
    __u64 out; /* where posix_memalign leaves the address */
    __u64 old_address, old_stamp;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct call));
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct nb_bpf_block));
    __uint(value_size, sizeof(__u64));
} blocks SEC(".maps");

/* Through a helper, so that one build serves every architecture. */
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

/* Returns its stamp; 0 if it was not sampled. */
static __always_inline __u64 forget_block(__u64 address)
{
    struct bpf_pidns_info ids;
    if (address == 0 || !own_ids(&ids))
        return 0;
    struct nb_bpf_block key = {address, ids.tgid};
    const __u64 *found = bpf_map_lookup_elem(&blocks, &key);
    __u64 stamp = found ? *found : 0;
    if (found)
        bpf_map_delete_elem(&blocks, &key);
    return stamp;
}

/* ---- On the way in ---- */

/* realloc's old block goes now: by the return, another thread may have its address. */
static __always_inline int enter(void *context, struct call call)
{
    __u32 tid = bpf_get_current_pid_tgid();
    struct nb_bpf_counts *count = own_counts();
    if (!count || !is_running() || !in_scope())
        return 0;
    const struct call *outer = bpf_map_lookup_elem(&calls, &tid);
    call.sp = word_at(context, config.registers.sp);
    if (outer && call.sp <= outer->sp)
        return 0;
    call.old_stamp = forget_block(call.old_address);
    if (bpf_map_update_elem(&calls, &tid, &call, BPF_ANY) != 0)
        count->untracked_hits++;
    return 0;
}

SEC("kprobe")
int on_malloc(void *context)
{
    return enter(context, (struct call){.size = argument(context, 0)});
}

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
    if (is_running())
        forget_block(argument(context, 0));
    return 0;
}

/* ---- On the way out ---- */

/* These two return the bytes that a block stands for, or 0. */
static __always_inline __u64 weigh_large(struct nb_bpf_counts *count, __u64 size, __u64 now_ns)
{
    __u64 *due_ns = &count->due_ns[NB_BPF_LARGE_BLOCKS];
    __u64 mean = (__u64)config.heap_sample_bytes << thinning(*due_ns, now_ns, LARGE_PRICE);
    if (!is_drawn(size, mean))
        return 0;
    charge(due_ns, now_ns, LARGE_PRICE);
    return size > mean ? size : mean;
}

/* They are laid end to end and marked at strides of random length, and one that holds a mark stands
 * for that stride. */
static __always_inline __u64 weigh_small(struct nb_bpf_counts *count, __u64 size, __u64 now_ns)
{
    __u64 *due_ns = &count->due_ns[NB_BPF_SMALL_BLOCKS];
    __u64 mean = (__u64)config.heap_sample_bytes << thinning(*due_ns, now_ns, SMALL_PRICE);
    __u64 weight = 0;
    for (int mark = 0; mark < 3 && size > count->bytes_left; mark++) {
        size -= count->bytes_left;
        weight += count->stride_bytes;
        count->stride_bytes = (mean >> 1) + (mean * (bpf_get_prandom_u32() & 0xffff) >> 16) + 1;
        count->bytes_left = count->stride_bytes;
    }
    count->bytes_left -= size < count->bytes_left ? size : count->bytes_left;
    if (weight > 0)
        charge(due_ns, now_ns, SMALL_PRICE);
    return weight;
}

static __always_inline void sample_block(void *context, struct nb_bpf_block *key, __u64 size)
{
    struct nb_bpf_counts *count = own_counts();
    __u64 now_ns = bpf_ktime_get_boot_ns();
    if (!count)
        return;
    __u64 weight = size >= config.heap_sample_bytes ? weigh_large(count, size, now_ns)
                                                    : weigh_small(count, size, now_ns);
    if (weight == 0)
        return;
    if (bpf_map_update_elem(&blocks, key, &now_ns, BPF_ANY) != 0)
        count->untracked_blocks++;

    struct nb_bpf_sample sample = {{key->address, size, weight + count->bytes_owed, now_ns},
                                   .cause = NB_BPF_ALLOCATION};
    if (send(context, &sample)) {
        count->bytes_owed = 0;
    } else { /* the next one stands for this too */
        count->bytes_owed += weight;
        bpf_map_delete_elem(&blocks, key);
    }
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
    if (call.size == 0 || !is_running() || !own_ids(&ids))
        return 0;

    struct nb_bpf_block key = {address_from(context, &call), ids.tgid};
    if (key.address != 0) {
        sample_block(context, &key, call.size);
    } else if (call.old_stamp != 0) { /* a realloc that fails leaves the old block */
        key.address = call.old_address;
        bpf_map_update_elem(&blocks, &key, &call.old_stamp, BPF_ANY);
    }
    return 0;
}
