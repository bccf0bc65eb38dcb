/* Tracks the sampled allocations that may still be in use, in a table in the caller's arena. The
 * kernel's map drops an allocation when it is freed, and is consulted at each window's end.
 *
 * A sample that found its ring full has no stack. The kernel still counts and tracks the
 * allocation, which is reported under [dropped]. */
#pragma once

#include "collect/stack_builder.h"

struct nb_live_allocations {
    struct nb_stack_builder *builder;
    const struct nb_sampler *sampler;
    struct nb_lost_allocations
        reported_losses; /* the part of the kernel's counts that has been reported */
    struct nb_table table;
    uint32_t refusals; /* allocations that found the table full since the last sweep */
};

size_t nb_live_allocations_size(uint32_t capacity);
void nb_live_allocations_init(struct nb_live_allocations *live, struct nb_arena *arena,
                              struct nb_stack_builder *builder, const struct nb_sampler *sampler);

/* Counts and tracks a sampled allocation, whose stack has `account`. */
void nb_live_allocations_add(struct nb_live_allocations *live, const struct nb_raw_sample *sample,
                             uint32_t account);

/* Drops a process's allocations at exec or exit. After an exit, one more snapshot has them. */
void nb_live_allocations_follow(struct nb_live_allocations *live, const struct nb_change *change);

/* Call the first before nb_stack_totals_close, and the second after it. */
void nb_live_allocations_close(struct nb_live_allocations *live, bool takes_snapshot);
void nb_live_allocations_renumber(struct nb_live_allocations *live);
