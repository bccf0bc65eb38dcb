// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Picks the ticks that land in the target, and follows tasks for all the programs.
 *
 * The clock runs on every CPU, whatever the target. A clock that followed the target's tasks would
 * restart with each task, and never sample a process that lives for less than a period. */
#include "events.h"
#include "heap.h"
#include "inherited_stacks.h"
#include "off_cpu.h"
#include "signals.h"
#include "stack_copy_size.h"
#include "walk.h"

#include <linux/sched.h>

char licence[] SEC("license") = "Dual BSD/GPL";

SEC("perf_event")
int on_tick(void *context)
{
    __u64 ids = bpf_get_current_pid_tgid();
    int is_idle = (__u32)ids == 0;
    struct nb_bpf_counts *count = cpu_counts();
    if (!count)
        return 0;
    __u64 is_new = count->has_walked ^ 1;
    count->has_walked = 0;
    if (is_new &&
        ((is_idle && (config.skip_idle || config.scope != NB_BPF_EVERYTHING)) || !in_scope()))
        return 0;
    count->taken += is_new;

    struct nb_bpf_copied_tick tick = {
        .sample = {.record.tick = {ids >> 32, .tid = ids},
                   .cause = is_idle ? NB_BPF_IDLE_TICK : NB_BPF_TICK}};
    struct registers at = {0};
    read_registers(context, &at);
    struct nb_bpf_stack_end *end = is_idle ? 0 : end_of((__u32)ids);
    __u64 depth = is_idle ? 1 : find_depth(context, end, &at, &tick.sample);
    tick.sample.has_frames =
        python_process() != 0; /* there are not enough tail calls for both walks */
    if (is_new && depth >= NB_BPF_MIN_WALK_BYTES && at.pc != 0 && !tick.sample.has_frames)
        begin_walk(context, &at, ids);
    depth = send_tick_pieces(context, count, end, at.sp, depth, &tick.sample);
    if (config.inherits_stacks && tick.sample.piece_count == 0)
        tick.sample.piece_count = send_inherited_stack(context, count, at.sp);
    add_probed_calls(&tick);
    if (!send_copy(context, count, at.sp, depth, &tick))
        count->lost++;
    else if (tick.sample.has_frames)
        walk_python(context, &python_for_tick, count, at.sp);
    return 0;
}

SEC("raw_tp/task_newtask")
int on_new_task(struct bpf_raw_tracepoint_args *context)
{
    __u64 task = task_key(context->args[0]);
    __u64 clone_flags = context->args[1];
    __u8 present = 1;
    bequeath_stack(task, !(clone_flags & CLONE_VM));
    if (config.scope != NB_BPF_FAMILY)
        return 0;

    /* The threads of the target's first process are known by its pid, and need no entry. */
    if (!(in_process() ? !(clone_flags & CLONE_THREAD) : is_descendant())) {
        bpf_map_delete_elem(&family, &task); /* a stale entry, if a task's end was missed */
        return 0;
    }
    struct nb_bpf_counts *count = cpu_counts();
    if (bpf_map_update_elem(&family, &task, &present, BPF_ANY) != 0 && count)
        count->untracked++;
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_task_exit(struct bpf_raw_tracepoint_args *context)
{
    __u32 tid = bpf_get_current_pid_tgid();
    struct nb_bpf_counts *count = cpu_counts();
    if (config.heap_sample_bytes != 0) /* the thread may have been killed in the allocator */
        bpf_map_delete_elem(&calls, &tid);
    if (config.off_cpu && count && is_running())
        end_thread(task_key(context->args[0]), count);
    return 0;
}

SEC("raw_tp/sched_process_free")
int on_task_freed(struct bpf_raw_tracepoint_args *context)
{
    __u64 task = task_key(context->args[0]);
    if (config.scope == NB_BPF_FAMILY)
        bpf_map_delete_elem(&family, &task);
    if (config.off_cpu)
        free_thread(task);
    return 0;
}
