/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Walks a tick's stack by the rules that the agent has put in `rules`. If the walk reaches the
 * root, only the words that it read are sent. Those words are the trail.
 *
 * The agent unwinds from a trail as it does from a copy, by its own rules. So a stale rule in the
 * kernel can cost a copy or cut a stack, but never change a frame. */
#pragma once

#include "registers.h"

/* The verifier checks every iteration of a loop, which slows the start. So the program does a few
 * iterations and tail-calls itself. The kernel allows 32 tail calls; a tick needs at most 30. */
#define ITERATIONS_PER_CALL 9

/* In bytes. A read runs to the end of its page, which costs about the same as reading a word. */
#define READ_ALIGNMENT 256

struct walk {
    struct registers at;
    __u64 first_sp;
    __u64 span; /* the span to look the frame's rule up by; or NB_BPF_CALLER */
    union nb_bpf_rule rule;
    __u64 step_count;
    __u64 read_address, read_size;
    struct nb_bpf_trail trail;
    union {
        __u64 wide[NB_BPF_PAGE_SIZE / 8];
        __u32 narrow[NB_BPF_PAGE_SIZE / 4];
    } read;
};

enum outcome {
    WALK_FAILED,
    WALK_UNFINISHED,
    WALK_AT_ROOT,
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct nb_bpf_rule_set));
} rules SEC(".maps");

MAP(walks, PERCPU_ARRAY, __u32, struct walk, 0);

MAP(programs, PROG_ARRAY, __u32, __u32, 0);

static __always_inline struct walk *cpu_walk(void)
{
    __u32 zero = 0;
    return config.rule_sets > 0 ? bpf_map_lookup_elem(&walks, &zero) : 0;
}

static __always_inline int find_rule(struct walk *walk)
{
    struct nb_bpf_slot slot = nb_bpf_slot_of(walk->trail.sample.record.tick.pid, walk->at.pc,
                                             walk->span, config.rule_sets);
    const struct nb_bpf_rule_set *set = bpf_map_lookup_elem(&rules, &slot.set);
    if (!set)
        return 0;
    __u64 found = 0; /* with no branches, or the verifier would try their combinations */
#pragma unroll
    for (int way = 0; way < NB_BPF_WAY_COUNT; way++) {
        __u64 difference = (__u16)set->ways[way].all ^ slot.tag;
        __asm__ volatile("" : "+r"(difference)); /* or clang would put the branches back */
        found |= set->ways[way].all & (__s64)(difference - 1) >> 63;
    }
    walk->rule.all = found;
    return found != 0;
}

/* Loads `value` if the rule has it saved in the frame, and not yet popped. False on a fault. */
static __always_inline int restore(struct walk *walk, __u64 cfa, __u16 depth, __u64 *value,
                                   struct nb_bpf_word *word)
{
    __u64 address = cfa - depth;
    word->offset = NB_BPF_NO_WORD;
    if (depth == 0 || address < walk->at.sp)
        return 1;
    if (address - walk->read_address >= walk->read_size) {
        walk->read_address = address & -(__u64)READ_ALIGNMENT;
        __u64 size = NB_BPF_PAGE_SIZE - (address & (NB_BPF_PAGE_SIZE - READ_ALIGNMENT));
        walk->read_size = size;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (bpf_probe_read_user(&walk->read, size, (const void *)walk->read_address) != 0)
            return 0;
    }
    __u64 inside = (address - walk->read_address) % NB_BPF_PAGE_SIZE;
    *value = config.registers.word_size == 8 ? walk->read.wide[inside / 8]
                                             : walk->read.narrow[inside / 4];
    *word = (struct nb_bpf_word){address - walk->first_sp, *value, *value >> 32};
    return 1;
}

/* Moves to the caller's frame. */
static __always_inline int step(struct walk *walk)
{
    const union nb_bpf_rule *rule = &walk->rule;
    __u64 index = walk->step_count++;
    if (index >= NB_BPF_STEP_LIMIT)
        return 0;
    struct nb_bpf_word *words = walk->trail.steps[index];
    __u64 cfa = (rule->cfa & NB_BPF_FROM_FP ? walk->at.fp : walk->at.sp) + (rule->cfa & ~3U);
    walk->at.pc = walk->at.link;
    if (!restore(walk, cfa, rule->fp_depth, &walk->at.fp, &words[0]) ||
        !restore(walk, cfa, rule->pc_depth, &walk->at.pc, &words[1]))
        return 0;
    walk->at.sp = cfa;
    walk->span = NB_BPF_CALLER;
    return 1;
}

static __always_inline enum outcome continue_walk(struct walk *walk)
{
    for (__u64 iteration = 0; iteration < ITERATIONS_PER_CALL; iteration++) {
        if (!find_rule(walk)) {
            if (walk->span == NB_BPF_CALLER || walk->span-- == 0)
                return WALK_FAILED;
        } else if (walk->rule.cfa & NB_BPF_ROOT) {
            return WALK_AT_ROOT;
        } else if (!step(walk)) {
            return WALK_FAILED;
        }
    }
    return WALK_UNFINISHED;
}

/* Tail-calls on_walk. Returns only if stacks are not walked. */
static __always_inline void begin_walk(void *context, const struct registers *at, __u64 ids)
{
    struct walk *walk = cpu_walk();
    if (!walk)
        return;
    walk->at = *at;
    walk->first_sp = at->sp;
    walk->span = NB_BPF_SPAN_COUNT - 1;
    walk->step_count = walk->read_size = 0;
    walk->trail.sample.record.tick.pid = ids >> 32;
    walk->trail.sample.record.tick.tid = ids;
    walk->trail.sample.cause = NB_BPF_WALKED_TICK;
    bpf_tail_call(context, &programs, NB_BPF_ON_WALK);
}

/* Continues a walk. If the walk fails, on_tick is called again to copy the stack. */
SEC("perf_event")
int on_walk(void *context)
{
    struct walk *walk = cpu_walk();
    struct nb_bpf_counts *count = cpu_counts();
    if (!walk || !count)
        return 0;
    enum outcome outcome = continue_walk(walk);
    if (outcome == WALK_UNFINISHED)
        bpf_tail_call(context, &programs, NB_BPF_ON_WALK);

    __u64 steps = walk->step_count;
    if (outcome == WALK_AT_ROOT && steps <= NB_BPF_STEP_LIMIT &&
        send_to(context, count->cpu * NB_BPF_TIER_COUNT + NB_BPF_TRAIL_TIER, &walk->trail.sample,
                NB_BPF_TRAIL_SIZE(steps)))
        return 0;
    count->has_walked = 1;
    bpf_tail_call(context, &programs, NB_BPF_ON_TICK);
    count->has_walked = 0;
    count->lost++;
    return 0;
}
