/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Copies a tick's stack at about its real length.
 *
 * perf fixes the size of the copy for each event, so a CPU has an event for each tier, all on one
 * ring. The agent learns where a thread's stack ends by unwinding it, and writes that address in
 * `stack_ends`. A wrong entry can spoil a copy's length, but never give a wrong frame. */
#pragma once

#include "pieces.h"
#include "registers.h"

/* In bytes: the usual limit on a stack's size. A thread whose sp is further below an estimated end,
 * or further below a known end than can be copied, is taken to be on another stack. */
#define MAX_ESTIMATED_DEPTH (8 << 20)
#define DEEPEST_COPY config.copy_sizes[NB_BPF_DEEPEST_TIER]
#define UNKNOWN_DEPTH 0

/* For a stack of unknown depth, this tier is tried, and then each that is twice the size. */
#define FIRST_TRIED_TIER (NB_BPF_SHALLOWEST_TIER - 2)

MAP(stack_ends, ARRAY, __u32, struct nb_bpf_stack_end, NB_BPF_STACK_END_COUNT);

/* Returns the stack end of `owner`, which is a thread or a region; or NULL. */
static __always_inline struct nb_bpf_stack_end *end_of(__u64 owner)
{
    __u32 slot = owner & (NB_BPF_STACK_END_COUNT - 1);
    struct nb_bpf_stack_end *end = bpf_map_lookup_elem(&stack_ends, &slot);
    return end && end->tid == owner ? end : 0;
}

static __always_inline __u64 depth_below(const struct nb_bpf_stack_end *end, __u64 sp)
{
    __u64 depth = (end->address - sp) | 1;
    __u64 most = DEEPEST_COPY + config.far_pages * NB_BPF_PAGE_SIZE;
    return depth < (end->address & 1 ? MAX_ESTIMATED_DEPTH : most) ? depth : UNKNOWN_DEPTH;
}

/* Reads a word of the kernel's size; 0 on a fault. */
static __always_inline __u64 kernel_word(const void *address)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, config.registers.word_size, address);
    return word;
}

/* Returns the stack's depth in bytes, or UNKNOWN_DEPTH. Notes in the sample which end was used. */
static __always_inline __u64 find_depth(void *context, struct nb_bpf_stack_end *end,
                                        struct registers *at, struct nb_bpf_sample *sample)
{
    if (!end)
        return UNKNOWN_DEPTH;
    sample->record.tick.stack_end = end->address;
    __u64 depth = depth_below(end, at->sp);
    if (config.has_task_registers || !config.reads_kernel)
        return depth;

    /* A tick in kernel mode has given the kernel's registers. But the context starts with a pointer
     * to the registers, and in user mode that is where the kernel always saves this thread's. */
    if (depth != UNKNOWN_DEPTH && end->saved_sp == 0)
        end->saved_sp = kernel_word(context) + config.registers.sp;
    if (depth != UNKNOWN_DEPTH || end->saved_sp == 0)
        return depth;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *at = (struct registers){.sp = kernel_word((const void *)end->saved_sp)};
    return depth_below(end, at->sp);
}

/* A tier, and the bytes that it copies. */
struct copy {
    __u64 tier, size;
};

/* Chooses the copy for a stack of unknown depth. perf's copy stops at the first byte that it cannot
 * read, but takes its full size in the ring. So a tier that reaches such a byte is large enough. */
static __always_inline struct copy copy_for_unknown(__u64 sp)
{
    struct copy largest = {NB_BPF_DEFAULT_TIER, config.copy_sizes[NB_BPF_DEFAULT_TIER]};
    if (!is_readable(sp)) /* it may be the kernel's */
        return largest;
    if (end_of(NB_BPF_REGION_OF(sp)))
        largest = (struct copy){NB_BPF_DEEPEST_TIER, DEEPEST_COPY};
    for (__u64 tier = FIRST_TRIED_TIER; tier > NB_BPF_DEEPEST_TIER; tier -= 2) {
        __u64 size = config.copy_sizes[tier];
        if (size < largest.size && !is_readable(sp + size))
            return (struct copy){tier, size};
    }
    return largest;
}

/* Returns the smallest tier that holds `depth`. Branches would cost the verifier milliseconds. */
static __always_inline __u64 tier_for(__u64 depth)
{
    __u64 tier = NB_BPF_SHALLOWEST_TIER;
    for (__u64 it = NB_BPF_DEEPEST_TIER + 1; it < NB_BPF_TIER_COUNT; it++)
        tier -= (config.copy_sizes[it] - depth) >> 63;
    return tier;
}

/* Sends what the copy will not hold. Returns the stack's depth, which a goroutine tells exactly. */
static __always_inline __u64 send_tick_pieces(void *context, const struct nb_bpf_counts *count,
                                              const struct nb_bpf_stack_end *end, __u64 sp,
                                              __u64 depth, struct nb_bpf_sample *sample)
{
    struct nb_bpf_piece *piece =
        end && (end->extra.kind || depth > NB_BPF_PAGE_SIZE) ? begin_pieces(PIECES_OF_TICK) : 0;
    if (!piece)
        return depth;
    struct range range = {0};
    __u64 exact_end = 0;
    if (end->extra.kind != NB_BPF_NO_EXTRA)
        range = find_extra(context, count, piece, &end->extra, sp, &exact_end);
    depth = exact_end ? (exact_end - sp) | 1 : depth;
    if (range.end == 0 && depth <= DEEPEST_COPY)
        range = find_hole(sp, depth);
    else if (range.end == 0)
        range = (struct range){(sp + DEEPEST_COPY) & -(__u64)NB_BPF_PAGE_SIZE, sp + depth, 0};
    send_range(context, count, piece, range);
    sample->piece_count = piece->index;
    return depth;
}

/* Sends the stack, or only its top if the ring is nearly full. False if the ring is full. */
static __always_inline int send_copy(void *context, const struct nb_bpf_counts *count, __u64 sp,
                                     __u64 depth, struct nb_bpf_copied_tick *tick)
{
    const __u64 size = IS_X86_64 ? NB_BPF_COPIED_TICK_SIZE(1) : NB_BPF_COPIED_TICK_SIZE(0);
    __u64 first = count->cpu * NB_BPF_TIER_COUNT;
    __u64 tier = depth == UNKNOWN_DEPTH ? copy_for_unknown(sp).tier : tier_for(depth);
    if (IS_X86_64) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        tick->sample.record.tick.has_red_zone =
            1 + bpf_probe_read_user(tick->red_zone, sizeof(tick->red_zone),
                                    (const void *)(sp - sizeof(tick->red_zone)));
    if (send_to(context, first + tier, &tick->sample, size))
        return 1;
    tick->sample.record.tick.is_partial = 1;
    return send_to(context, first + NB_BPF_SHALLOWEST_TIER, &tick->sample, size);
}
