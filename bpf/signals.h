/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Sends the stack of a thread that takes a signal of the kinds that a crash gives. The tracepoint
 * is in that thread, before the kernel runs a handler or starts on a core dump.
 *
 * Interrupts are off there, so no tick can come between, and the tick's buffer of pieces is free.
 */
#pragma once

#include "probe.h"

#define CRASH_SIGNALS (1U << 4 | 1U << 5 | 1U << 6 | 1U << 7 | 1U << 8 | 1U << 11 | 1U << 31)
#define KILL_SIGNAL 9
#define SEND_SIG_PRIV 1 /* in place of a siginfo: the kernel itself is the sender */
#define SIG_DFL 0
#define SIG_IGN 1

/* Some runtimes handle faults all the time. Handled signals get 60 stacks a second on each CPU, and
 * one thread gets a quarter of those, so that it leaves some to a thread that is really crashing.
 */
#define HANDLED_INTERVAL_LOG2 24
#define HANDLER_THREAD_INTERVAL_LOG2 26

MAP(signals, ARRAY, __u32, struct nb_bpf_signal_slot, 0);

static __always_inline struct nb_bpf_signal_slot *signal_slot(__u64 key)
{
    __u32 slot = key * 0x9e3779b97f4a7c15 >> 32 & (NB_BPF_SIGNAL_SLOT_COUNT - 1);
    return bpf_map_lookup_elem(&signals, &slot);
}

/* Returns the user sp, or a guess at it. 32-bit ARM keeps the user's registers at the top of an 8
 * KiB kernel stack, which also holds the siginfo. After an overflow, the fault is near sp. */
static __always_inline __u64 signalled_sp(__u64 info, __u64 fault)
{
    const __u64 saved = (info | 8191) + 1 - 8 - 72 + config.registers.sp;
    if (config.has_task_registers)
        return user_sp();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return config.registers.word_size == 4 ? kernel_word((const void *)saved) : fault;
}

/* Sends the stack beyond the first page that cannot be read, or beyond the largest copy. Returns
 * the tier for the rest. */
static __always_inline __u64 send_signal_pieces(void *context, const struct nb_bpf_counts *count,
                                                __u64 sp, struct nb_bpf_sample *sample)
{
    const __u64 page = sp & -(__u64)NB_BPF_PAGE_SIZE;
    const int is_exact = config.has_task_registers || config.registers.word_size == 4;
    struct range range = is_readable(sp) ? find_hole(sp, DEEPEST_COPY + NB_BPF_PAGE_SIZE)
                                         : (struct range){page + NB_BPF_PAGE_SIZE, 1, 0};
    const __u64 tier =
        range.end != 0 && is_exact ? tier_for(range.start - sp) : NB_BPF_DEEPEST_TIER;
    if (range.end == 0)
        range.start = (sp + DEEPEST_COPY) & -(__u64)NB_BPF_PAGE_SIZE;
    range.end = range.start + (__u64)config.far_pages * NB_BPF_PAGE_SIZE;
    struct nb_bpf_piece *piece = begin_pieces(PIECES_OF_TICK);
    if (piece) {
        send_range(context, count, piece, range);
        sample->piece_count = piece->index;
    }
    return tier;
}

/* Fills in the record, and returns whether to send it. */
static __always_inline int read_signal(const struct bpf_raw_tracepoint_args *context,
                                       struct nb_bpf_counts *count, struct nb_bpf_signal *signal)
{
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    const __u64 handler = kernel_word((const void *)context->args[2]);
    const char *info = (const char *)context->args[1];
    /* NOLINTEND(performance-no-int-to-ptr) */
    const __u64 ids = bpf_get_current_pid_tgid();
    struct nb_bpf_signal_slot *slot = signal_slot((__u32)ids);
    const struct nb_bpf_signal_slot *of_process = signal_slot(ids >> 32);
    const __u64 now_ns = bpf_ktime_get_boot_ns();
    if (!slot || !of_process || handler == SIG_IGN)
        return 0;
    signal->is_fatal = handler == SIG_DFL;
    signal->handled_before = slot->handled;
    signal->thread = ids;
    if (of_process->sender >> 32 == ids >> 32 && of_process->sent_number == signal->number &&
        (__u32)(now_ns >> 30) - of_process->sent_time <= 1)
        signal->sender = of_process->sender;
    signal->code = (__s32)kernel_word(info + 8);
    signal->origin = kernel_word(info + 8 + config.registers.word_size);
    if (signal->is_fatal)
        return 1;
    slot->handled++;
    if (limiter_halvings(slot->due_ns, now_ns, HANDLER_THREAD_INTERVAL_LOG2) != 0 ||
        limiter_halvings(count->due_ns[NB_BPF_RATE_SIGNALS], now_ns, HANDLED_INTERVAL_LOG2) != 0)
        return 0;
    limiter_charge(&slot->due_ns, now_ns, HANDLER_THREAD_INTERVAL_LOG2);
    limiter_charge(&count->due_ns[NB_BPF_RATE_SIGNALS], now_ns, HANDLED_INTERVAL_LOG2);
    return 1;
}

static __always_inline int was_killed_by_kernel(void)
{
    const __u64 task = config.notes_kills ? task_key(bpf_get_current_task()) : 0;
    struct nb_bpf_signal_slot *slot = config.notes_kills ? signal_slot(task) : 0;
    if (!slot || slot->killed_task != task)
        return 0;
    slot->killed_task = 0;
    return 1;
}

SEC("raw_tp/signal_deliver")
int on_signal(struct bpf_raw_tracepoint_args *context)
{
    const __u32 number = context->args[0];
    struct nb_bpf_counts *count = cpu_counts();
    struct nb_bpf_sample sample = {.cause = NB_BPF_SIGNAL};
    sample.record.signal.number = number;
    sample.record.signal.is_fatal = 1;
    if (!count || number > 31 ||
        !(number == KILL_SIGNAL ? was_killed_by_kernel() : CRASH_SIGNALS >> number & 1) ||
        !in_scope() ||
        (number != KILL_SIGNAL && !read_signal(context, count, &sample.record.signal)))
        return 0;

    const __u64 first = count->cpu * NB_BPF_TIER_COUNT;
    const __u64 sp = signalled_sp(context->args[1], sample.record.signal.origin);
    const __u64 tier = send_signal_pieces(context, count, sp, &sample);
    sample.has_frames = python_process() != 0;
    if (send_to(context, first + tier, &sample, NB_BPF_SAMPLE_SIZE) ||
        send_to(context, first + NB_BPF_SHALLOWEST_TIER, &sample, NB_BPF_SAMPLE_SIZE))
        send_frames(context, &python_for_wait, count, &sample);
    else
        count->lost_deaths += sample.record.signal.is_fatal;
    return 0;
}

/* Notes the sender of a crash's signal to a whole process, since any thread may then receive it.
 * Also notes the kernel's own kills, for when its log cannot be read. The OOM killer is one of a
 * few such senders. */
SEC("raw_tp/signal_generate")
int on_kill(struct bpf_raw_tracepoint_args *context)
{
    const __u32 number = context->args[0];
    const __u64 task = task_key(context->args[2]);
    const __u64 ids = bpf_get_current_pid_tgid();
    const int is_for_process =
        number < 32 && CRASH_SIGNALS >> number & 1 && (__u32)context->args[3];
    struct nb_bpf_signal_slot *slot = signal_slot(is_for_process ? ids >> 32 : task);
    if (slot && is_for_process) {
        slot->sender = ids;
        slot->sent_number = number;
        slot->sent_time = bpf_ktime_get_boot_ns() >> 30;
    } else if (slot && number == KILL_SIGNAL && context->args[1] == SEND_SIG_PRIV) {
        slot->killed_task = task;
    }
    return 0;
}
