/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Sends the parts of a thread's stacks that perf's copy does not reach.
 *
 * The agent finds out where those are when it fails to unwind a stack, and writes that in the
 * thread's nb_bpf_stack_end. Each piece goes with its address, so a wrong entry cannot give a wrong
 * frame. */
#pragma once

#include "scope.h"

/* In bytes: the largest alternate signal stack that is followed. */
#define LARGEST_SIGNAL_STACK (256 << 10)

/* A tick can interrupt the program for waits, so each has a buffer of its own. */
enum piece_buffer {
    PIECES_OF_TICK,
    PIECES_OF_WAIT,
};

MAP(pieces, PERCPU_ARRAY, __u32, struct nb_bpf_piece, 0);

struct range {
    __u64 start, end;
    __u64 hole; /* the page that cannot be read, if that is why the range is needed; or 0 */
};

static __always_inline __u64 user_bytes(__u64 address, __u32 size)
{
    __u64 value = 0;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    bpf_probe_read_user(&value, size, (const void *)address);
    return value;
}

static __always_inline int is_readable(__u64 address)
{
    __u8 byte;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return bpf_probe_read_user(&byte, sizeof(byte), (const void *)address) == 0;
}

/* Returns the CPU's buffer, ready for a sample's first piece; or NULL. */
static __always_inline struct nb_bpf_piece *begin_pieces(__u32 buffer)
{
    struct nb_bpf_piece *piece = config.far_pages > 0 ? bpf_map_lookup_elem(&pieces, &buffer) : 0;
    if (piece) {
        piece->magic = NB_BPF_PIECE_MAGIC;
        piece->index = piece->is_goroutine = 0;
    }
    return piece;
}

/* `size` is from 8 to a page, and a multiple of 8. */
static __always_inline void send_piece(void *context, const struct nb_bpf_counts *count,
                                       struct nb_bpf_piece *piece, __u64 address, __u64 size)
{
    piece->address = address;
    piece->size = size;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (bpf_probe_read_user(piece->bytes, size, (const void *)address) != 0)
        return;
    bpf_perf_event_output(
        context, &rings, count->cpu * NB_BPF_TIER_COUNT + NB_BPF_PAGE_TIER, &piece->magic,
        __builtin_offsetof(struct nb_bpf_piece, bytes) - sizeof(piece->padding) + size);
    piece->index++;
}

/* Pages that cannot be read are left out. */
static __always_inline void send_range(void *context, const struct nb_bpf_counts *count,
                                       struct nb_bpf_piece *piece, struct range range)
{
    __u64 address = range.start & -8ULL;
    if (range.hole != 0)
        send_piece(context, count, piece, range.hole - NB_BPF_BEFORE_HOLE_SIZE,
                   NB_BPF_BEFORE_HOLE_SIZE);
    for (__u64 left = config.far_pages + 1; left != 0 && address < range.end; left--) {
        __u64 size = NB_BPF_PAGE_SIZE - (address & (NB_BPF_PAGE_SIZE - 8));
        send_piece(context, count, piece, address, size);
        address = piece->address + piece->size; /* from memory, so that the verifier forgets it */
    }
}

/* perf's copy ends at a page that a large frame has never touched. Returns the stack from
 * there on. */
static __always_inline struct range find_hole(__u64 sp, __u64 depth)
{
    const __u64 end = sp + depth;
    __u64 address = (sp | (NB_BPF_PAGE_SIZE - 1)) + 1;
    for (__u64 left = NB_BPF_PAGE_LIMIT; left != 0 && address + NB_BPF_PAGE_SIZE < end; left--) {
        if (!is_readable(address))
            return (struct range){address + NB_BPF_PAGE_SIZE, end, address};
        address += NB_BPF_PAGE_SIZE;
    }
    return (struct range){0};
}

/* Returns where the thread's other frames are now, and sends its goroutine. `sp` is 0 if it is not
 * known. If it is on the goroutine's stack, stores that stack's end. */
static __always_inline struct range find_extra(void *context, const struct nb_bpf_counts *count,
                                               struct nb_bpf_piece *piece,
                                               const struct nb_bpf_extra_stack *extra, __u64 sp,
                                               __u64 *stack_end)
{
    const struct range none = {0};
    const __u32 word_size = 4 + (extra->word_size >> 1 & 4);
    if (extra->kind == NB_BPF_PAST_HOLE)
        return sp < extra->origin && !is_readable(extra->origin)
                   ? (struct range){extra->start, extra->start + extra->size, extra->origin}
                   : none;
    const __u64 target = user_bytes(extra->origin, word_size);
    if (extra->kind == NB_BPF_INTERRUPTED)
        return sp == 0 || extra->origin - sp < LARGEST_SIGNAL_STACK
                   ? (struct range){target, target + extra->size, 0}
                   : none;

    piece->is_goroutine = 1;
    send_piece(context, count, piece, target ? target : extra->origin,
               target ? NB_BPF_GOROUTINE_SIZE : 8);
    piece->is_goroutine = 0;
    if (target == 0)
        return none;
    const struct range stack = {user_bytes(target, word_size),
                                user_bytes(target + word_size, word_size), 0};
    if (sp - stack.start < stack.end - stack.start) {
        *stack_end = stack.end;
        return none;
    }
    return (struct range){stack.end - stack.start > extra->size ? stack.end - extra->size
                                                                : stack.start,
                          stack.end, 0};
}
