/* The sampled allocations that may still be in use. The kernel forgets one when it is freed, and is
 * asked which are left at each window's end.
 *
 * A sample that its ring had no room for has no stack. The kernel still counts it and keeps its
 * block, and both are reported under [dropped]. */
#pragma once

#include "collect/stack_builder.h"

struct nb_live_allocations {
    struct nb_stack_builder *builder;
    const struct nb_sampler *sampler;
    struct nb_lost_allocations unsent; /* as far as they have been reported */
    struct nb_table table;
    uint32_t refusals; /* since it was last swept */
};

size_t nb_live_allocations_size(uint32_t capacity);
void nb_live_allocations_init(struct nb_live_allocations *live, struct nb_arena *arena,
                              struct nb_stack_builder *builder, const struct nb_sampler *sampler);

/* For an allocation whose stack has `account`. */
void nb_live_allocations_add(struct nb_live_allocations *live, const struct nb_raw_sample *sample,
                             uint32_t account);

/* An exec frees all that a process holds. After an exit, that is in one more snapshot. */
void nb_live_allocations_follow(struct nb_live_allocations *live, const struct nb_change *change);

/* Before the table of totals closes, and after. */
void nb_live_allocations_close(struct nb_live_allocations *live, bool takes_snapshot);
void nb_live_allocations_renumber(struct nb_live_allocations *live);
