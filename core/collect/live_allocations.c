#include "collect/live_allocations.h"

struct block {
    struct nb_bpf_block key;
    uint64_t stamp; /* tells it from a later block at the same address */
    uint32_t account;
};

size_t nb_live_allocations_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : capacity * (sizeof(struct block) + 4) + NB_KIB;
}

void nb_live_allocations_init(struct nb_live_allocations *blocks, struct nb_arena *arena,
                              struct nb_stack_builder *builder, const struct nb_sampler *sampler)
{
    uint32_t capacity = sampler->config.sizes.maps.blocks;
    *blocks = (struct nb_live_allocations){builder, .sampler = sampler};
    if (capacity > 0)
        nb_table_init(&blocks->table, arena, nb_live_allocations_size(capacity), capacity,
                      sizeof(struct block), sizeof(struct nb_bpf_block));
}

static struct block *block_at(const struct nb_live_allocations *blocks, uint32_t id)
{
    return nb_table_at(&blocks->table, id);
}

/* All zero if the block has been freed. */
static struct nb_bpf_block_weight weight_of(const struct nb_live_allocations *blocks,
                                            const struct block *block)
{
    struct nb_bpf_block_weight weight =
        nb_programs_weight_of(&blocks->sampler->programs, &block->key);
    return weight.stamp == block->stamp ? weight : (struct nb_bpf_block_weight){0};
}

static void enter(const struct nb_live_allocations *blocks, const struct block *block,
                  struct nb_bpf_block_weight weight)
{
    struct nb_stack_totals *stack_totals = &blocks->builder->stack_totals;
    nb_stack_totals_add(stack_totals, block->account, NB_TYPE_INUSE_OBJECTS, weight.objects);
    nb_stack_totals_add(stack_totals, block->account, NB_TYPE_INUSE_SPACE, weight.bytes);
}

/* Keeps only the blocks that are in use. With `takes_snapshot`, it also enters them in the table of
 * totals.
 */
static void sweep(struct nb_live_allocations *blocks, bool takes_snapshot)
{
    uint32_t count = blocks->table.count;
    nb_table_clear(&blocks->table);
    for (uint32_t id = 0; id < count; id++) {
        struct block old = *block_at(blocks, id);
        struct nb_bpf_block_weight weight = weight_of(blocks, &old);
        if (weight.stamp == 0)
            continue;
        *block_at(blocks, nb_table_intern(&blocks->table, &old)) = old;
        if (takes_snapshot)
            enter(blocks, &old, weight);
    }
    blocks->refusals = 0;
}

static void track(struct nb_live_allocations *blocks, struct block block)
{
    /* A sweep asks the kernel about each, so a table that stays full is not swept every time. */
    if (nb_table_room(&blocks->table) == 0 && nb_table_find(&blocks->table, &block) == NB_NONE &&
        blocks->refusals++ % 64 == 0) {
        sweep(blocks, false);
        blocks->refusals = nb_table_room(&blocks->table) == 0;
    }
    uint32_t id = nb_table_intern(&blocks->table, &block);
    if (id == NB_NONE)
        nb_programs_forget_block(&blocks->sampler->programs, &block.key);
    else
        *block_at(blocks, id) = block;
}

void nb_live_allocations_add(struct nb_live_allocations *blocks, const struct nb_raw_sample *sample,
                             uint32_t account)
{
    struct nb_stack_totals *stack_totals = &blocks->builder->stack_totals;
    const struct nb_bpf_allocation *allocation = &sample->record.allocation;
    struct block block = {{allocation->address, sample->pid}, allocation->stamp, account};
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_OBJECTS, allocation->objects);
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_SPACE, allocation->bytes);
    if (weight_of(blocks, &block).stamp != 0)
        track(blocks, block);
}

/* ---- Samples that were not sent ---- */

/* Under [dropped], and of no known thread. */
static uint32_t open_dropped(const struct nb_live_allocations *blocks, uint32_t pid)
{
    return nb_stack_builder_open_bare(blocks->builder, pid, 0, NB_TYPE_ALLOC_OBJECTS);
}

static void track_if_unsent(void *context, const struct nb_bpf_block *key, uint64_t stamp)
{
    struct nb_live_allocations *blocks = context;
    uint32_t id = nb_table_find(&blocks->table, key);
    if ((stamp & NB_BPF_UNSENT) && (id == NB_NONE || block_at(blocks, id)->stamp != stamp))
        track(blocks, (struct block){*key, stamp, open_dropped(blocks, (uint32_t)key->pid)});
}

/* Returns how far a count has gone beyond what was reported, which then catches up. */
static uint64_t advance(uint64_t *reported, uint64_t count)
{
    uint64_t more = count - NB_MIN(*reported, count);
    *reported += more;
    return more;
}

/* The kernel counts these by CPU, so all that they allocated goes to the target's first process. */
static void report_unsent(struct nb_live_allocations *blocks)
{
    struct nb_lost_allocations now = nb_programs_count_lost_allocations(&blocks->sampler->programs);
    if (memcmp(&now, &blocks->unsent, sizeof(now)) == 0)
        return;
    struct nb_stack_totals *stack_totals = &blocks->builder->stack_totals;
    uint32_t account = open_dropped(blocks, blocks->sampler->config.target.pid);
    blocks->builder->counts.bare += advance(&blocks->unsent.samples, now.samples);
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_OBJECTS,
                        advance(&blocks->unsent.objects, now.objects));
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_SPACE,
                        advance(&blocks->unsent.bytes, now.bytes));
    nb_programs_each_block(&blocks->sampler->programs, track_if_unsent, blocks);
}

/* ---- The ends of processes and windows ---- */

void nb_live_allocations_follow(struct nb_live_allocations *blocks, const struct nb_change *change)
{
    if (blocks->table.gauge.capacity == 0 ||
        (change->kind != NB_CHANGE_EXEC && change->kind != NB_CHANGE_EXIT))
        return;
    report_unsent(blocks);
    for (uint32_t id = 0; id < blocks->table.count; id++) {
        struct block *block = block_at(blocks, id);
        if (block->key.pid != change->pid || block->stamp > change->time_ns)
            continue;
        struct nb_bpf_block_weight weight = weight_of(blocks, block);
        if (weight.stamp == 0)
            continue;
        if (change->kind == NB_CHANGE_EXIT)
            enter(blocks, block, weight);
        nb_programs_forget_block(&blocks->sampler->programs, &block->key);
    }
}

void nb_live_allocations_close(struct nb_live_allocations *blocks, bool takes_snapshot)
{
    if (blocks->table.gauge.capacity == 0)
        return;
    report_unsent(blocks);
    sweep(blocks, takes_snapshot);
    for (uint32_t id = 0; id < blocks->table.count; id++)
        nb_stack_totals_hold(&blocks->builder->stack_totals, block_at(blocks, id)->account);
}

void nb_live_allocations_renumber(struct nb_live_allocations *blocks)
{
    for (uint32_t id = 0; id < blocks->table.count; id++)
        block_at(blocks, id)->account =
            nb_stack_totals_renumber(&blocks->builder->stack_totals, block_at(blocks, id)->account);
}
