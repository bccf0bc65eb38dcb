/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Counts each thread's hits on the user's probes, and its page faults. */
#pragma once

#include "probe.h"

/* One stack every 2^18 ns, which is 3,800 a second for each CPU. */
#define EVENT_INTERVAL_LOG2 18

MAP(event_rules, ARRAY, __u32, struct nb_bpf_event_rule, 0);

/* The verifier allows no direct read of the context at an offset that it does not know. */
static __always_inline __u64 number_in(const char *context, const struct nb_bpf_field *field)
{
    __u64 bits = 0;
    bpf_probe_read_kernel(&bits, sizeof(bits), context + (__u16)field->offset);
    return ((bits & field->mask) ^ field->sign) - field->sign;
}

static __always_inline __u32 test_text(const char *context, const struct nb_bpf_event_rule *rule)
{
    __u64 words[3] = {0};
    __u64 last = 0;
    bpf_probe_read_kernel_str(words, sizeof(rule->operands) + 1,
                              context + (__u16)rule->tested.offset);
    if (rule->test == NB_BPF_TEXT)
        return words[0] == rule->operands[0] && words[1] == rule->operands[1] ? NB_BPF_EQUAL
                                                                              : NB_BPF_LESS;
    __u64 low = words[0];
    __u64 high = words[1];
    for (__u64 i = 0; i < sizeof(rule->operands); i++) {
        last = last << 8 | (low & 0xff);
        low = low >> 8 | high << 56;
        high >>= 8;
        if ((last & rule->operands[1]) == rule->operands[0])
            return NB_BPF_EQUAL;
    }
    return NB_BPF_LESS;
}

static __always_inline __u32 outcome_of(const char *context, const struct nb_bpf_event_rule *rule)
{
    if (rule->test >= NB_BPF_TEXT)
        return test_text(context, rule);
    const __u64 number = number_in(context, &rule->tested);
    if (rule->test == NB_BPF_BITS)
        return number & rule->operands[0] ? NB_BPF_EQUAL : NB_BPF_LESS;
    const __u64 flip = rule->tested.sign ? 1ULL << 63 : 0; /* to compare as unsigned numbers */
    return number == rule->operands[0]                    ? NB_BPF_EQUAL
           : (number ^ flip) < (rule->operands[0] ^ flip) ? NB_BPF_LESS
                                                          : NB_BPF_GREATER;
}

/* Returns how much a hit counts. A negative weight, such as a failed call's result, counts as 0. */
static __always_inline __u64 weight_of(const char *context, __u32 index)
{
    const struct nb_bpf_event_rule *rule =
        config.has_event_rules ? bpf_map_lookup_elem(&event_rules, &index) : 0;
    if (rule && rule->test != NB_BPF_NO_TEST && !(outcome_of(context, rule) & rule->outcomes))
        return 0;
    const __u64 weight = rule && rule->weight.mask ? number_in(context, &rule->weight) : 1;
    return weight >> 63 ? 0 : weight;
}

static __always_inline void count_hit(void *context, void *python, enum nb_bpf_cause cause,
                                      __u64 index)
{
    struct nb_bpf_counts *count = cpu_counts();
    if (!count || !is_running() || (config.skip_idle && (__u32)bpf_get_current_pid_tgid() == 0))
        return;
    const __u64 weight = cause == NB_BPF_FAULT ? 1 : weight_of(context, index);
    struct nb_bpf_thread *thread =
        weight ? current_thread(EVENTS_KEY(index), cause, index, count) : 0;
    if (!thread)
        return;
    thread->totals[NB_BPF_CAPTURED] += weight;
    __u64 now_ns = bpf_ktime_get_boot_ns();
    __u32 halvings =
        thread->totals[NB_BPF_CAPTURED] == weight
            ? 0
            : limiter_halvings(count->due_ns[NB_BPF_RATE_EVENTS], now_ns, EVENT_INTERVAL_LOG2);
    if (with_halved_chance(halvings)) {
        limiter_charge(&count->due_ns[NB_BPF_RATE_EVENTS], now_ns, EVENT_INTERVAL_LOG2);
        struct nb_bpf_sample sample = {.cause = cause};
        sample.record.event = (struct nb_bpf_event){thread->totals[NB_BPF_CAPTURED], weight,
                                                    thread->stacks + 1, halvings, index};
        send_for_thread(context, count, thread, &sample);
        send_frames(context, python, count, &sample);
    }
}

static __always_inline void count_event(void *context, void *python)
{
    __u64 index;
    asm volatile("%0 = %1" : "=r"(index) : "i"(NB_BPF_FIRST_EVENT));
    count_hit(context, python, NB_BPF_EVENT, index % NB_BPF_EVENT_LIMIT);
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
    count_event(context, &python_for_trace);
    return 1; /* 0 would hide the hit from other programs' perf events */
}

SEC("kprobe")
int on_probe(void *context)
{
    count_event(context, &python_for_probe);
    return 0;
}

SEC("perf_event")
int on_fault(void *context)
{
    count_hit(context, &python_for_tick, NB_BPF_FAULT, NB_BPF_EVENT_LIMIT); /* no event's index */
    return 0;
}
