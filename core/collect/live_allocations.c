#include "collect/live_allocations.h"

struct allocation {
    struct nb_bpf_allocation_key key;
    uint64_t stamp; /* tells the allocation from a later one at the same address */
    uint32_t account;
    bool is_in_snapshot; /* the latest one */
};

size_t nb_live_allocations_size(uint32_t capacity)
{
    return capacity == 0 ? 0 : capacity * (sizeof(struct allocation) + 4) + NB_KIB;
}

void nb_live_allocations_init(struct nb_live_allocations *live, struct nb_arena *arena,
                              struct nb_stack_builder *builder, const struct nb_sampler *sampler)
{
    uint32_t capacity = sampler->config.sizes.maps.allocations;
    *live = (struct nb_live_allocations){builder, .sampler = sampler};
    if (capacity > 0)
        nb_table_init(&live->table, arena, nb_live_allocations_size(capacity), capacity,
                      sizeof(struct allocation), sizeof(struct nb_bpf_allocation_key));
}

static struct allocation *allocation_at(const struct nb_live_allocations *live, uint32_t id)
{
    return nb_table_at(&live->table, id);
}

/* Returns what the allocation stands for; all zero if it has been freed. */
static struct nb_bpf_allocation_weight weight_of(const struct nb_live_allocations *live,
                                                 const struct allocation *allocation)
{
    struct nb_bpf_allocation_weight weight =
        nb_programs_weight_of(&live->sampler->programs, &allocation->key);
    return weight.stamp == allocation->stamp ? weight : (struct nb_bpf_allocation_weight){0};
}

static void add_in_use(const struct nb_live_allocations *live, const struct allocation *allocation,
                       struct nb_bpf_allocation_weight weight)
{
    struct nb_stack_totals *stack_totals = &live->builder->stack_totals;
    nb_stack_totals_add(stack_totals, allocation->account, NB_TYPE_INUSE_OBJECTS, weight.objects);
    nb_stack_totals_add(stack_totals, allocation->account, NB_TYPE_INUSE_SPACE, weight.bytes);
}

/* Drops freed allocations. With `takes_snapshot`, adds the rest to the in-use totals.
 *
 * A process that has freed what the last snapshot had gets a 0 in the next. Without that, it might
 * have no sample there, and the old snapshot would remain its latest. */
static void sweep(struct nb_live_allocations *live, bool takes_snapshot)
{
    uint32_t count = live->table.count;
    uint64_t zeroed_pid = 0;
    nb_table_clear(&live->table);
    for (uint32_t id = 0; id < count; id++) {
        struct allocation old = *allocation_at(live, id);
        struct nb_bpf_allocation_weight weight = weight_of(live, &old);
        if (weight.stamp == 0 && old.is_in_snapshot && old.key.pid != zeroed_pid) {
            nb_stack_totals_show_zero(&live->builder->stack_totals, old.account);
            zeroed_pid = old.key.pid;
        }
        if (weight.stamp == 0)
            continue;
        old.is_in_snapshot |= takes_snapshot;
        *allocation_at(live, nb_table_intern(&live->table, &old)) = old;
        if (takes_snapshot)
            add_in_use(live, &old, weight);
    }
    live->refusals = 0;
}

static void track(struct nb_live_allocations *live, struct allocation allocation)
{
    /* A sweep makes a system call for each entry, so a full table is swept only every 64th time. */
    if (nb_table_room(&live->table) == 0 && nb_table_find(&live->table, &allocation) == NB_NONE &&
        live->refusals++ % 64 == 0) {
        sweep(live, false);
        live->refusals = nb_table_room(&live->table) == 0;
    }
    uint32_t id = nb_table_intern(&live->table, &allocation);
    if (id == NB_NONE)
        nb_programs_forget_allocation(&live->sampler->programs, &allocation.key);
    else
        *allocation_at(live, id) = allocation;
}

void nb_live_allocations_add(struct nb_live_allocations *live, const struct nb_raw_sample *sample,
                             uint32_t account)
{
    struct nb_stack_totals *stack_totals = &live->builder->stack_totals;
    const struct nb_bpf_allocation *record = &sample->record.allocation;
    struct allocation allocation = {{record->address, sample->pid}, record->stamp, account, false};
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_OBJECTS, record->objects);
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_SPACE, record->bytes);
    if (weight_of(live, &allocation).stamp != 0)
        track(live, allocation);
}

/* ---- Samples that were not sent ---- */

/* Returns the account for a process's allocations whose stack and thread are unknown. */
static uint32_t open_dropped(const struct nb_live_allocations *live, uint32_t pid)
{
    return nb_stack_builder_open_dropped(live->builder, pid, 0, NB_TYPE_ALLOC_OBJECTS, 0);
}

static void track_if_stackless(void *context, const struct nb_bpf_allocation_key *key,
                               uint64_t stamp)
{
    struct nb_live_allocations *live = context;
    uint32_t id = nb_table_find(&live->table, key);
    if ((stamp & NB_BPF_STACKLESS) && (id == NB_NONE || allocation_at(live, id)->stamp != stamp))
        track(live,
              (struct allocation){*key, stamp, open_dropped(live, (uint32_t)key->pid), false});
}

/* Returns how far `count` is beyond `reported`, and raises `reported` to match. */
static uint64_t advance(uint64_t *reported, uint64_t count)
{
    uint64_t more = count - NB_MIN(*reported, count);
    *reported += more;
    return more;
}

/* The kernel counts stackless samples by CPU, so their bytes go to the target's first process. */
static void report_stackless(struct nb_live_allocations *live)
{
    struct nb_lost_allocations now = nb_programs_count_lost_allocations(&live->sampler->programs);
    if (memcmp(&now, &live->reported_losses, sizeof(now)) == 0)
        return;
    struct nb_stack_totals *stack_totals = &live->builder->stack_totals;
    uint32_t account = open_dropped(live, live->sampler->config.target.pid);
    live->builder->counts.without_stack += advance(&live->reported_losses.samples, now.samples);
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_OBJECTS,
                        advance(&live->reported_losses.objects, now.objects));
    nb_stack_totals_add(stack_totals, account, NB_TYPE_ALLOC_SPACE,
                        advance(&live->reported_losses.bytes, now.bytes));
    nb_programs_each_allocation(&live->sampler->programs, track_if_stackless, live);
}

/* ---- The ends of processes and windows ---- */

void nb_live_allocations_follow(struct nb_live_allocations *live, const struct nb_change *change)
{
    if (live->table.gauge.capacity == 0 ||
        (change->kind != NB_CHANGE_EXEC && change->kind != NB_CHANGE_EXIT))
        return;
    report_stackless(live);
    for (uint32_t id = 0; id < live->table.count; id++) {
        struct allocation *allocation = allocation_at(live, id);
        if (allocation->key.pid != change->pid || allocation->stamp > change->time_ns)
            continue;
        struct nb_bpf_allocation_weight weight = weight_of(live, allocation);
        if (weight.stamp == 0)
            continue;
        if (change->kind == NB_CHANGE_EXIT)
            add_in_use(live, allocation, weight);
        allocation->is_in_snapshot &= change->kind != NB_CHANGE_EXIT;
        nb_programs_forget_allocation(&live->sampler->programs, &allocation->key);
    }
}

void nb_live_allocations_close(struct nb_live_allocations *live, bool takes_snapshot)
{
    if (live->table.gauge.capacity == 0)
        return;
    report_stackless(live);
    sweep(live, takes_snapshot);
    for (uint32_t id = 0; id < live->table.count; id++)
        nb_stack_totals_hold(&live->builder->stack_totals, allocation_at(live, id)->account);
}

void nb_live_allocations_renumber(struct nb_live_allocations *live)
{
    for (uint32_t id = 0; id < live->table.count; id++)
        allocation_at(live, id)->account = nb_stack_totals_renumber(
            &live->builder->stack_totals, allocation_at(live, id)->account);
}
