/* The sampled allocations that may still be in use. The kernel forgets one when it is freed, and is
 * asked which are left at each window's end.
 *
 * A sample that its ring had no room for has no stack. The kernel still counts it and keeps its
 * block, and both are reported under [dropped]. */
#pragma once

#include "collect/collector.h"

struct nb_blocks_in_use {
    struct nb_collector *collector;
    const struct nb_sampler *sampler;
    struct nb_unsent_blocks unsent; /* as far as they have been reported */
    struct nb_table table;
    uint32_t refusals; /* since it was last swept */
};

size_t nb_blocks_in_use_size(uint32_t capacity);
void nb_blocks_in_use_init(struct nb_blocks_in_use *blocks, struct nb_arena *arena,
                           struct nb_collector *collector, const struct nb_sampler *sampler);

/* For an allocation whose stack has `account`. */
void nb_blocks_in_use_add(struct nb_blocks_in_use *blocks, const struct nb_raw_sample *sample,
                          uint32_t account);

/* An exec frees all that a process holds. After an exit, that is in one more snapshot. */
void nb_blocks_in_use_follow(struct nb_blocks_in_use *blocks, const struct nb_change *change);

/* Before the ledger closes, and after. */
void nb_blocks_in_use_close(struct nb_blocks_in_use *blocks, bool takes_snapshot);
void nb_blocks_in_use_renumber(struct nb_blocks_in_use *blocks);
