/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Tells a tick who has called the allocator. A uprobe hides that from the unwinder: it runs the
 * first instruction on a page of its own, and a return probe replaces the return address. */
#pragma once

#include "pieces.h"
#include "registers.h"

MAP(probed_threads, ARRAY, __u32, struct nb_bpf_probed_thread, 0);

static __always_inline struct nb_bpf_probed_thread *probed_slot(__u32 tid)
{
    __u32 slot = tid & (NB_BPF_PROBED_THREAD_COUNT - 1);
    return config.notes_calls ? bpf_map_lookup_elem(&probed_threads, &slot) : 0;
}

/* For a probe at a function's entry. `is_outermost` is for a call whose return will be probed. */
static __always_inline void note_probed_call(const void *context, int is_outermost)
{
    __u32 tid = bpf_get_current_pid_tgid();
    struct nb_bpf_probed_thread *thread = probed_slot(tid);
    struct registers at = {0};
    if (!thread)
        return;
    read_registers(context, &at);
    if (thread->tid != tid)
        *thread = (struct nb_bpf_probed_thread){.tid = tid};
    thread->calls[0] = IS_X86_64 ? (struct nb_bpf_probed_call){at.sp + 8, user_bytes(at.sp, 8)}
                                 : (struct nb_bpf_probed_call){at.sp, at.link};
    if (is_outermost)
        thread->calls[1] = thread->calls[0];
}

static __always_inline void add_probed_calls(struct nb_bpf_copied_tick *tick)
{
    const struct nb_bpf_probed_thread *thread = probed_slot(tick->sample.record.tick.tid);
    if (thread && thread->tid == tick->sample.record.tick.tid)
        __builtin_memcpy(tick->calls, thread->calls, sizeof(tick->calls));
}
