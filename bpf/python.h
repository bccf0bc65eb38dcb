/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Sends the Python frames of the thread whose sample has just been sent.
 *
 * Each frame goes with its name and its file's path, and nothing is cached. So a code object that
 * is freed, and whose address is used again, cannot lend its name to another. Every pointer comes
 * from the target, and a failed read gives 0. */
#pragma once

#include "stack_copy_size.h"

/* The verifier checks every iteration of a loop. So the program does a few iterations and
 * tail-calls itself, which the kernel allows 32 times. 128 frames take 22 calls. */
#define THREADS_PER_CALL 16
#define FRAMES_PER_CALL 6

/* Counts an iteration at the start of a loop's body, so that the loop ends in a jump. Before
 * Linux 6.7, the verifier refuses a loop whose last instruction falls through into its first. */
#define COUNT_DOWN(left)                                                                           \
    (left)--;                                                                                      \
    __asm__ volatile("" : "+r"(left))

/* In bytes: the furthest that a thread's pthread_t may lie above its sp. */
#define LARGEST_THREAD_STACK (64 << 20)

/* In bytes: the furthest that an entry frame lies from the cframe of the same call. */
#define NEAR_CFRAME 1024

/* As a frame's address: the callers cannot be found. */
#define UNKNOWN_FRAME 1

struct python_walk {
    struct nb_python_process process;
    __u64 owner; /* the thread's ids. A walk that another interrupts must not go on */
    __u64 ring;

    /* The search for the thread's state: the one whose id is least above `wanted_id` wins. A new
     * thread's state has its creator's id at first, so of two that are equal, the older wins. */
    __u64 next_thread, wanted_id, best_distance, best_thread;

    __u64 frame, cframe;
    struct nb_bpf_frame_head head;
    struct nb_python_frame sent;
};

/* By pid, in the initial namespace. */
MAP(python_processes, HASH, __u32, struct nb_python_process, 0);

MAP(python_walks, PERCPU_ARRAY, __u32, struct python_walk, 0);

/* A program can tail-call only its own type, so each type has a copy of the walk. */
MAP(python_for_tick, PROG_ARRAY, __u32, __u32, 0);
MAP(python_for_wait, PROG_ARRAY, __u32, __u32, 0);
MAP(python_for_trace, PROG_ARRAY, __u32, __u32, 0);
MAP(python_for_probe, PROG_ARRAY, __u32, __u32, 0);

static __always_inline struct python_walk *cpu_python_walk(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&python_walks, &zero);
}

/* Returns the current process's entry, or NULL. */
static __always_inline const struct nb_python_process *python_process(void)
{
    __u32 pid = bpf_get_current_pid_tgid() >> 32;
    return config.has_python ? bpf_map_lookup_elem(&python_processes, &pid) : 0;
}

/* Reads a word of the process's size, without a branch. */
static __always_inline __u64 user_word(const struct python_walk *walk, __u64 address)
{
    return user_bytes(address, 4 + (walk->process.layout.word_size >> 1 & 4));
}

#define FIELD(base, name) user_word(walk, (base) + walk->process.layout.name)

/* ---- The thread ---- */

/* From 3.11 on, a thread's state has its id. Before, it has only the pthread_t, which glibc and
 * musl keep at the top of each thread's stack, except the first thread's. */
static __always_inline void begin_search(struct python_walk *walk, __u64 sp)
{
    const struct nb_python_process *process = &walk->process;
    struct bpf_pidns_info ids = {(__u32)walk->owner, walk->owner >> 32};
    if (process->namespace_inode != 0)
        bpf_get_ns_current_pid_tgid(process->namespace_device, process->namespace_inode, &ids,
                                    sizeof(ids));
    walk->wanted_id = ids.pid;
    walk->best_distance = 0;
    if (process->layout.minor <= 10 && ids.pid == ids.tgid) {
        walk->wanted_id = FIELD(process->runtime, runtime_main_thread);
    } else if (process->layout.minor <= 10) {
        const struct nb_bpf_stack_end *end = end_of((__u32)walk->owner);
        walk->wanted_id = !is_readable(sp) && end ? end->address : sp;
        walk->best_distance = LARGEST_THREAD_STACK;
    }
    __u64 interpreter =
        FIELD(process->runtime + process->layout.runtime_interpreters, interpreters_main);
    walk->next_thread = FIELD(interpreter, interpreter_threads);
}

static __always_inline void continue_search(struct python_walk *walk)
{
    for (__u64 left = THREADS_PER_CALL; left != 0 && walk->next_thread != 0;) {
        COUNT_DOWN(left);
        __u64 thread = walk->next_thread;
        __u64 distance = FIELD(thread, thread_id) - walk->wanted_id;
        walk->next_thread = distance == 0 ? 0 : FIELD(thread, thread_next);
        if (distance <= walk->best_distance) {
            walk->best_distance = distance;
            walk->best_thread = thread;
        }
    }
}

/* ---- The frames ---- */

static __always_inline int is_entry(const struct python_walk *walk, __u64 frame)
{
    const struct nb_python_layout *layout = &walk->process.layout;
    return layout->minor >= 12 && user_bytes(frame + layout->frame_owner, 1) >= layout->entry_owner;
}

/* The type reads as 0 if its page cannot be read; the agent then checks it. */
static __always_inline __u64 code_of(const struct python_walk *walk, __u64 frame)
{
    __u64 code = FIELD(frame, frame_code) & ~1ULL; /* 3.14 keeps a tag in the low bit */
    __u64 type = FIELD(code, object_type);
    return type == 0 || type == walk->process.code_type ? code : 0;
}

/* If `frame` has run past the frames of one call of the loop, moves on to those of the call outside
 * it, and returns an address in the inner call's native frame. Otherwise returns 0.
 *
 * The cframes are trusted over the links between frames, which are stale while a call begins. */
static __always_inline __u64 leave_call(struct python_walk *walk, int is_forced)
{
    __u64 inner = walk->cframe;
    if (walk->process.layout.cframe_previous != 0) {
        __u64 outer = FIELD(inner, cframe_previous);
        __u64 outer_frame = FIELD(outer, cframe_frame);
        if (!is_forced && walk->frame != outer_frame &&
            walk->frame - inner + NEAR_CFRAME > 2ULL * NEAR_CFRAME)
            return 0;
        walk->cframe = outer;
        walk->frame = outer_frame;
        return inner;
    }
    inner = walk->frame;
    if (!is_entry(walk, inner))
        return 0;
    walk->frame = FIELD(inner, frame_previous);
    return inner;
}

/* The innermost call of the loop may have no frame yet, or none any more. */
static __always_inline void begin_frames(struct python_walk *walk)
{
    walk->frame = walk->cframe = FIELD(walk->best_thread, thread_frame);
    if (walk->process.layout.cframe_previous != 0)
        walk->frame = FIELD(walk->cframe, cframe_frame);
    leave_call(walk, code_of(walk, walk->frame) == 0);
    if (walk->frame == 0 && walk->best_distance == 0) { /* an older state may have the same id */
        walk->next_thread = FIELD(walk->best_thread, thread_next);
        walk->best_thread = 0;
    }
}

/* Copies a string's characters to `text`, which has room for 256 bytes. */
static __always_inline void copy_string(const struct python_walk *walk, __u64 string,
                                        struct nb_python_string *copy, __u8 *text)
{
    const struct nb_python_layout *layout = &walk->process.layout;
    __u64 state = user_bytes(string + layout->string_state, 4);
    __u64 width = state >> layout->kind_bit & 7;
    __u64 size = FIELD(string, string_length) * width;
    __u64 inside = string + layout->compact_data -
                   (state >> layout->ascii_bit & 1) * (layout->compact_data - layout->ascii_data);
    __u64 outside = FIELD(string, compact_data); /* where a subclass of str has its characters */
    __u64 is_compact = state >> layout->compact_bit & 1;
    __asm__ volatile("" : "+r"(is_compact));
    __u64 end = outside + is_compact * (inside - outside) + size;
    __u64 is_cut = (NB_PYTHON_STRING_LIMIT - size) >> 63;
    __asm__ volatile("" : "+r"(is_cut)); /* or clang would use a branch, which slows the verifier */
    size = (size - is_cut * (size - NB_PYTHON_STRING_LIMIT)) & 0xff;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    __u64 failed = (__u64)bpf_probe_read_user(text, size, (const void *)(end - size)) >> 63;
    __asm__ volatile("" : "+r"(failed));
    *copy = (struct nb_python_string){size, width & (failed - 1), is_cut, 0};
}

/* Fills `sent` from the current frame, and moves to its caller. Returns the status to send. */
static __always_inline __u32 read_frame(struct python_walk *walk)
{
    struct nb_python_frame *sent = &walk->sent;
    const struct nb_python_layout *layout = &walk->process.layout;
    __u64 frame = walk->frame;
    __u64 code = code_of(walk, frame);
    if (code == 0 || is_entry(walk, frame) || walk->head.index >= NB_BPF_FRAME_LIMIT)
        return NB_BPF_FRAMES_CUT;
    sent->code = code;
    sent->instruction = user_bytes(frame + layout->frame_instruction, 4);
    sent->first_line = user_bytes(code + layout->code_first_line, 4);
    sent->name_address = FIELD(code, code_name);
    sent->path_address = FIELD(code, code_path);
    sent->lines_address = FIELD(code, code_lines);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    bpf_probe_read_user(sent->lines_start, sizeof(sent->lines_start),
                        (const void *)(sent->lines_address + layout->bytes_data));
    copy_string(walk, sent->name_address, &sent->name, sent->text);
    copy_string(walk, sent->path_address, &sent->path,
                sent->text + *(volatile __u8 *)&sent->name.size);

    walk->frame = FIELD(frame, frame_previous);
    if (walk->frame == frame)
        walk->frame = UNKNOWN_FRAME;
    sent->native_address = leave_call(walk, 0);
    /* A generator with no caller is being resumed or suspended, and its links are half written. */
    if (walk->frame == 0 && user_bytes(code + layout->code_flags, 4) & layout->generator_flags)
        walk->frame = UNKNOWN_FRAME;
    return walk->frame == 0 ? NB_BPF_FRAME_ROOT : NB_BPF_FRAME_INNER;
}

/* Returns whether the walk goes on. */
static __always_inline int send_frame(void *context, struct python_walk *walk, __u32 status)
{
    const volatile struct nb_python_frame *sent = &walk->sent;
    __u64 size = sizeof(walk->head) - sizeof(walk->head.padding) +
                 __builtin_offsetof(struct nb_python_frame, text) + sent->name.size +
                 sent->path.size;
    if (walk->owner != bpf_get_current_pid_tgid()) {
        walk->owner = 0; /* this walk has spoiled the other's record too */
        return 0;
    }
    walk->head.status = status;
    long result =
        bpf_perf_event_output(context, &rings, (__u32)walk->ring, &walk->head.magic, size);
    walk->head.index++;
    return result == 0 && *(volatile __u32 *)&walk->head.status == NB_BPF_FRAME_INNER;
}

static __always_inline void continue_python(void *context, void *programs)
{
    struct python_walk *walk = cpu_python_walk();
    if (!walk)
        return;
    if (walk->frame == 0) {
        if (walk->next_thread == 0)
            begin_search(walk, walk->wanted_id);
        continue_search(walk);
        if (walk->next_thread == 0)
            begin_frames(walk);
        if (walk->next_thread == 0 && walk->frame == 0) {
            send_frame(context, walk, NB_BPF_NO_FRAMES);
            return;
        }
    } else {
        for (__u64 left = FRAMES_PER_CALL; left != 0;) {
            COUNT_DOWN(left);
            if (!send_frame(context, walk, read_frame(walk)))
                return;
        }
    }
    bpf_tail_call(context, programs, 0);
    send_frame(context, walk, NB_BPF_FRAMES_CUT);
}

/* Call this last, once a sample with `has_frames` has been sent. `sp` is 0 if it is not known. */
static __always_inline void walk_python(void *context, void *programs,
                                        const struct nb_bpf_counts *count, __u64 sp)
{
    const struct nb_python_process *process = python_process();
    struct python_walk *walk = process ? cpu_python_walk() : 0;
    if (!walk)
        return;
    walk->owner = bpf_get_current_pid_tgid();
    walk->process = *process;
    walk->ring = count->cpu * NB_BPF_TIER_COUNT + NB_BPF_PAGE_TIER;
    walk->wanted_id = sp;
    walk->next_thread = walk->best_thread = walk->frame = 0;
    walk->head.magic = NB_BPF_FRAME_MAGIC;
    walk->head.index = 0;
    bpf_tail_call(context, programs, 0);
}

SEC("perf_event")
int python_tick(void *context)
{
    continue_python(context, &python_for_tick);
    return 0;
}

SEC("raw_tp")
int python_wait(void *context)
{
    continue_python(context, &python_for_wait);
    return 0;
}

SEC("tracepoint")
int python_trace(void *context)
{
    continue_python(context, &python_for_trace);
    return 1; /* as on_tracepoint */
}

SEC("kprobe")
int python_probe(void *context)
{
    continue_python(context, &python_for_probe);
    return 0;
}
