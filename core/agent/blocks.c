#include "agent/blocks.h"

struct block {
    struct nb_bpf_block key;
    uint64_t stamp, bytes, objects;
    uint32_t account;
};

size_t nb_blocks_in_use_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : capacity * (sizeof(struct block) + 4) + NB_KIB;
}

void nb_blocks_in_use_init(struct nb_blocks_in_use *blocks, struct nb_arena *arena,
                           uint32_t capacity, struct nb_ledger *ledger,
                           const struct nb_programs *programs)
{
    *blocks = (struct nb_blocks_in_use){ledger, .programs = programs};
    if (capacity > 0)
        nb_table_init(&blocks->table, arena, nb_blocks_in_use_size(capacity), capacity,
                      sizeof(struct block), sizeof(struct nb_bpf_block));
}

static struct block *block_at(const struct nb_blocks_in_use *blocks, uint32_t id)
{
    return nb_table_at(&blocks->table, id);
}

static bool is_in_use(const struct nb_blocks_in_use *blocks, const struct block *block)
{
    return block->stamp != 0 && nb_programs_stamp_of(blocks->programs, &block->key) == block->stamp;
}

static void sweep(struct nb_blocks_in_use *blocks)
{
    uint32_t count = blocks->table.count;
    nb_table_clear(&blocks->table);
    for (uint32_t id = 0; id < count; id++) {
        struct block old = *block_at(blocks, id);
        if (is_in_use(blocks, &old))
            *block_at(blocks, nb_table_intern(&blocks->table, &old)) = old;
    }
    blocks->refusals = 0;
}

/* Rounded up or down by chance, so that the sum is unbiased. The stamp's nanoseconds supply that.
 */
static uint64_t objects_in(uint64_t bytes, uint64_t size, uint64_t stamp)
{
    uint64_t chance = nb_hash(&stamp, sizeof(stamp)) % size;
    return (bytes + chance) / size;
}

void nb_blocks_in_use_add(struct nb_blocks_in_use *blocks, const struct nb_raw_sample *sample,
                          uint32_t account)
{
    uint64_t bytes = sample->numbers[2];
    struct block block = {{sample->numbers[0], sample->pid},
                          sample->numbers[3],
                          bytes,
                          objects_in(bytes, NB_MAX(sample->numbers[1], 1), sample->numbers[3]),
                          account};
    nb_ledger_add(blocks->ledger, account, NB_TYPE_ALLOC_OBJECTS, block.objects);
    nb_ledger_add(blocks->ledger, account, NB_TYPE_ALLOC_SPACE, bytes);
    if (!is_in_use(blocks, &block))
        return;

    /* A sweep asks the kernel about each, so a table that stays full is not swept every time. */
    if (nb_table_room(&blocks->table) == 0 && blocks->refusals++ % 64 == 0) {
        sweep(blocks);
        blocks->refusals = nb_table_room(&blocks->table) == 0;
    }
    uint32_t id = nb_table_intern(&blocks->table, &block);
    if (id == NB_NONE)
        nb_programs_forget_block(blocks->programs, &block.key);
    else
        *block_at(blocks, id) = block;
}

static void enter(const struct nb_blocks_in_use *blocks, const struct block *block)
{
    nb_ledger_add(blocks->ledger, block->account, NB_TYPE_INUSE_OBJECTS, block->objects);
    nb_ledger_add(blocks->ledger, block->account, NB_TYPE_INUSE_SPACE, block->bytes);
}

void nb_blocks_in_use_follow(struct nb_blocks_in_use *blocks, const struct nb_change *change)
{
    if (change->kind != NB_CHANGE_EXEC && change->kind != NB_CHANGE_EXIT)
        return;
    for (uint32_t id = 0; id < blocks->table.count; id++) {
        struct block *block = block_at(blocks, id);
        if (block->key.pid != change->pid || !is_in_use(blocks, block))
            continue;
        if (change->kind == NB_CHANGE_EXIT)
            enter(blocks, block);
        nb_programs_forget_block(blocks->programs, &block->key);
        block->stamp = 0;
    }
}

void nb_blocks_in_use_close(struct nb_blocks_in_use *blocks)
{
    if (blocks->table.count > 0)
        sweep(blocks);
    for (uint32_t id = 0; id < blocks->table.count; id++) {
        enter(blocks, block_at(blocks, id));
        nb_ledger_hold(blocks->ledger, block_at(blocks, id)->account);
    }
}

void nb_blocks_in_use_renumber(struct nb_blocks_in_use *blocks)
{
    for (uint32_t id = 0; id < blocks->table.count; id++)
        block_at(blocks, id)->account =
            nb_ledger_renumber(blocks->ledger, block_at(blocks, id)->account);
}
