/* Shares out each thread's off-CPU time and events among its stacks.
 *
 * The kernel's totals are exact, and only some of what they count comes with a stack, which then
 * stands for what came before it. A long block that has none yet has its stack read from /proc
 * while it lasts, and so has one that began before the run. If the ring has no room for a long
 * block's stack and none has been read, its time goes under [dropped]. */
#pragma once

#include "collect/stack_builder.h"

struct nb_thread_totals {
    struct nb_stack_builder *builder;
    const struct nb_sampler *sampler;
    struct nb_table table;
    uint8_t *stack;
    uint64_t now_ns;
    uint32_t count_after_poll; /* how many the last survey left */
    uint32_t reads_left;       /* of stacks from /proc, in this survey */
    bool is_closing;
};

size_t nb_thread_totals_size(uint32_t capacity);
void nb_thread_totals_init(struct nb_thread_totals *threads, struct nb_arena *arena,
                           struct nb_stack_builder *builder, const struct nb_sampler *sampler);

/* For off-CPU time: finds those of the target that are blocked already. */
void nb_thread_totals_start(struct nb_thread_totals *threads, uint64_t now_ns);

/* For a block or an event, whose stack has `account`. */
void nb_thread_totals_add(struct nb_thread_totals *threads, const struct nb_raw_sample *sample,
                          uint32_t account);

/* Whether so many have come that those which have ended should be cleared away. */
bool nb_thread_totals_are_crowded(const struct nb_thread_totals *threads);

/* Catches up with the kernel's totals. False if stacks may be left to read from /proc: the caller
 * should then drain the rings and survey again. */
bool nb_thread_totals_poll(struct nb_thread_totals *threads, uint64_t now_ns);

/* Before the table of totals closes, and after. */
void nb_thread_totals_close(struct nb_thread_totals *threads, uint64_t now_ns);
void nb_thread_totals_renumber(struct nb_thread_totals *threads);
