/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Copies a tick's stack at about its real length.
 *
 * perf fixes the size of the copy for each event, so a CPU has an event for each of several sizes,
 * all on one ring. The agent learns from a whole stack where the thread's ends, and writes that in
 * `ends`. A wrong or missing entry can only make a copy too short or too long: never a wrong frame.
 */
#pragma once

#include "registers.h"

/* Further than this below an estimated end, or than all can be copied below a known one, the thread
 * is taken to be on another stack. */
#define FURTHEST (8 << 20)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, NB_BPF_END_COUNT);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct nb_bpf_stack_end));
} ends SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct nb_bpf_page));
} pages SEC(".maps");

/* A perf record cannot be larger than 64 KiB. */
static __always_inline void send_far_pages(void *context, const struct nb_bpf_counts *count,
                                           __u64 from, __u64 end)
{
    __u32 only = 0;
    struct nb_bpf_page *page = bpf_map_lookup_elem(&pages, &only);
    if (!page)
        return;
    page->mark = NB_BPF_PAGE_MARK;
    page->tick = count->taken;
    page->address = from & -(__u64)NB_BPF_PAGE_SIZE;
    for (int i = 0; i < NB_BPF_PAGE_LIMIT && i < config.far_pages && page->address < end; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (bpf_probe_read_user(page->bytes, sizeof(page->bytes), (void *)page->address) != 0 ||
            bpf_perf_event_output(context, &rings,
                                  count->cpu * NB_BPF_TIER_COUNT + NB_BPF_PAGE_TIER, &page->mark,
                                  sizeof(*page) - sizeof(page->unsent)) != 0)
            return;
        page->address += NB_BPF_PAGE_SIZE;
    }
}

/* Also tells the agent which end it went by. */
static __always_inline __u32 prepare_copy(void *context, const struct nb_bpf_counts *count,
                                          struct nb_bpf_sample *sample)
{
    sample->numbers[0] = bpf_get_current_pid_tgid();
    sample->numbers[2] = count->taken;
    __u32 tid = sample->numbers[0];
    __u32 slot = tid & (NB_BPF_END_COUNT - 1);
    const struct nb_bpf_stack_end *end = bpf_map_lookup_elem(&ends, &slot);
    if (!end || end->tid != tid)
        return NB_BPF_BLIND_TIER;
    sample->numbers[1] = end->address;

    const __u32 deepest = config.deepest_copy;
    struct registers at = {0};
    read_registers(context, &at);
    __u64 depth = sample->numbers[1] - at.sp;
    if (depth >=
        (sample->numbers[1] & 1 ? FURTHEST : deepest + config.far_pages * NB_BPF_PAGE_SIZE))
        return NB_BPF_BLIND_TIER;
    if (config.far_pages > 0 && depth > deepest)
        send_far_pages(context, count, at.sp + deepest, sample->numbers[1]);
    /* With no branches, or the verifier would take milliseconds over their combinations. */
    __u32 tier = NB_BPF_SHALLOWEST_TIER;
#pragma unroll
    for (__u32 it = NB_BPF_DEEPEST_TIER + 1; it < NB_BPF_TIER_COUNT; it++)
        tier -= (NB_BPF_TIER_SIZE(deepest, it) - depth) >> 63;
    return tier;
}

/* A ring that has no room for all of a stack may have for its top. False if it has none. */
static __always_inline int send_copy(void *context, const struct nb_bpf_counts *count,
                                     struct nb_bpf_sample *sample)
{
    __u32 first = count->cpu * NB_BPF_TIER_COUNT;
    __u32 tier = sample->cause == NB_BPF_TICK ? prepare_copy(context, count, sample)
                                              : NB_BPF_SHALLOWEST_TIER;
    if (send_to(context, first + tier, sample, NB_BPF_SAMPLE_SIZE))
        return 1;
    sample->numbers[3] = 1;
    return send_to(context, first + NB_BPF_SHALLOWEST_TIER, sample, NB_BPF_SAMPLE_SIZE);
}
