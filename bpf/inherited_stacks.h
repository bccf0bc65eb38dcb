/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Keeps the top of a parent's stack as it forks, for the child's first ticks.
 *
 * An ARMv8.0 CPU leaves it to the kernel to mark a page as used, and neither perf nor BPF can read
 * a page that is not marked. A fork clears the marks in the child. So a page that the child cannot
 * read is one that it has not touched, and is still as the parent's was. */
#pragma once

#include "stack_copy_size.h"

/* Much later, a page may be unmarked again after the child has changed it. */
#define INHERITED_FOR_NS 200000000

MAP(inherited_stacks, ARRAY, __u32, struct nb_bpf_inherited_stack, 0);

static __always_inline struct nb_bpf_inherited_stack *inherited_slot(__u64 task)
{
    __u32 slot = task * 0x9e3779b97f4a7c15 >> 32 & (NB_BPF_INHERITED_COUNT - 1);
    return config.inherits_stacks ? bpf_map_lookup_elem(&inherited_stacks, &slot) : 0;
}

/* Call this in the parent, for every new task, since a task's address is used again. */
static __always_inline void bequeath_stack(__u64 child, int has_own_memory)
{
    struct nb_bpf_inherited_stack *stack = inherited_slot(child);
    if (!stack)
        return;
    const struct nb_bpf_stack_end *end =
        has_own_memory ? end_of((__u32)bpf_get_current_pid_tgid()) : 0;
    if (end || stack->task == child)
        *(volatile __u64 *)&stack->task = 0;
    if (!end)
        return;
    for (__u64 i = 0; i < NB_BPF_INHERITED_PAGES; i++) {
        struct nb_bpf_piece *page = &stack->pages[i];
        page->magic = NB_BPF_PIECE_MAGIC;
        page->address = (end->address & -(__u64)NB_BPF_PAGE_SIZE) - i * NB_BPF_PAGE_SIZE;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        page->size =
            bpf_probe_read_user(page->bytes, sizeof(page->bytes), (const void *)page->address) == 0
                ? sizeof(page->bytes)
                : 0;
    }
    stack->forked_ns = bpf_ktime_get_boot_ns();
    *(volatile __u64 *)&stack->task = child;
}

/* Returns how many pieces it has sent. */
static __always_inline __u32 send_inherited_stack(void *context, const struct nb_bpf_counts *count,
                                                  __u64 sp)
{
    const __u64 task = config.inherits_stacks ? task_key(bpf_get_current_task()) : 0;
    struct nb_bpf_inherited_stack *stack = inherited_slot(task);
    __u32 sent = 0;
    if (!stack || stack->task != task ||
        bpf_ktime_get_boot_ns() - stack->forked_ns > INHERITED_FOR_NS)
        return 0;
    for (__u64 i = 0; i < NB_BPF_INHERITED_PAGES; i++) {
        struct nb_bpf_piece *page = &stack->pages[i];
        if (page->size == 0 ||
            (sp > page->address &&
             sp - page->address - NB_BPF_PAGE_SIZE < 4ULL * NB_BPF_PAGE_SIZE) ||
            is_readable(page->address))
            continue;
        page->index = sent++;
        bpf_perf_event_output(context, &rings, count->cpu * NB_BPF_TIER_COUNT + NB_BPF_PAGE_TIER,
                              &page->magic, sizeof(*page) - sizeof(page->padding));
    }
    return *(volatile __u64 *)&stack->task == task ? sent
                                                   : 0; /* another fork may have taken the slot */
}
