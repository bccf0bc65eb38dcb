/* Divides each thread's off-CPU time, events and page faults among its stacks. The table is in an
 * arena.
 *
 * The kernel's totals are exact, but only some waits and events come with a stack, which then also
 * stands for those before it. A long wait with no stack yet, or a wait that began before the run,
 * has its stack read from /proc. A long wait whose stack is neither sent nor read is [dropped]. */
#pragma once

#include "collect/stack_builder.h"

struct nb_thread_totals {
    struct nb_stack_builder *builder;
    struct nb_sampler *sampler;
    struct nb_table table;
    uint8_t *stack;
    uint64_t now_ns;
    uint32_t count_after_poll; /* threads in the table after the last poll */
    uint32_t reads_left;       /* stacks that this poll may still read from /proc */
    bool is_closing;
    uint64_t event_totals[NB_EVENT_LIMIT];
};

size_t nb_thread_totals_size(uint32_t capacity);
void nb_thread_totals_init(struct nb_thread_totals *threads, struct nb_arena *arena,
                           struct nb_stack_builder *builder, struct nb_sampler *sampler);

/* Returns the sample type for a wait, an event or a page fault. */
enum nb_type nb_thread_totals_type(enum nb_bpf_cause cause);

/* For off-CPU time: finds the target's threads that are already waiting. */
void nb_thread_totals_start(struct nb_thread_totals *threads, uint64_t now_ns);

/* Takes the sample of a wait, an event or a page fault, whose stack has `account`. */
void nb_thread_totals_add(struct nb_thread_totals *threads, const struct nb_raw_sample *sample,
                          uint32_t account);

/* Whether so many threads have been added that a poll should remove those which have ended. */
bool nb_thread_totals_are_crowded(const struct nb_thread_totals *threads);

/* Catches up with the kernel's totals. False if stacks may be left to read from /proc: the caller
 * should then drain the rings and poll again. */
bool nb_thread_totals_poll(struct nb_thread_totals *threads, uint64_t now_ns);

/* Call the first before nb_stack_totals_close, and the second after it. */
void nb_thread_totals_close(struct nb_thread_totals *threads, uint64_t now_ns);
void nb_thread_totals_renumber(struct nb_thread_totals *threads);
