#include "profile/stack_totals.h"

#define STACKS_PERCENT 75

struct account {
    struct nb_stack_ref ref;
    uint32_t type; /* that of the first value */
    uint64_t values[NB_SET_SIZE_LIMIT];
    struct nb_stack_ref copy; /* in the window, while it closes */
    bool is_held;
};

static struct account *account_at(const struct nb_stack_totals *stack_totals, uint32_t id)
{
    return nb_table_at(&stack_totals->accounts, id);
}

void nb_stack_totals_init(struct nb_stack_totals *stack_totals, struct nb_arena *arena,
                          const struct nb_window *model, unsigned percent)
{
    *stack_totals = (struct nb_stack_totals){0};
    size_t size = NB_MIN(nb_percent(arena->left, STACKS_PERCENT), nb_percent(model->size, percent));
    struct nb_arena for_stacks = nb_arena_split(arena, size);
    nb_window_init(&stack_totals->stacks, &for_stacks);
    nb_window_start(&stack_totals->stacks, 0);

    uint32_t most = (uint32_t)nb_percent(model->gauge.capacity, percent) / NB_SET_SIZE_LIMIT;
    stack_totals->moved = nb_arena_take(arena, most * sizeof(*stack_totals->moved));
    nb_table_init(&stack_totals->accounts, arena, arena->left, most, sizeof(struct account),
                  offsetof(struct account, values));
}

/* Whether the account exists, or more than 1/`fraction` of the table is free. */
static bool has_room(const struct nb_table *accounts, const struct account *key, uint32_t fraction)
{
    return key->ref.origin != NB_ROOT &&
           (nb_table_room(accounts) > accounts->gauge.capacity / fraction ||
            nb_table_find(accounts, key) != NB_NONE);
}

/* For a table that is nearly full. Where threads are many, their names go before their stacks. */
static struct account fallback_for(struct nb_stack_totals *stack_totals,
                                   const struct nb_observation *stack, struct account key)
{
    const struct nb_table *accounts = &stack_totals->accounts;
    struct account unnamed = key;
    unnamed.ref.origin = nb_window_dropped_origin(&stack_totals->stacks, stack);
    if (stack_totals->stacks.origins.count > accounts->count / 8 &&
        has_room(accounts, &unnamed, 32))
        return unnamed;
    key.ref.stack = unnamed.ref.stack = NB_DROPPED_STACK;
    return has_room(accounts, &key, 32) || unnamed.ref.origin == NB_ROOT ? key : unnamed;
}

uint32_t nb_stack_totals_open(struct nb_stack_totals *stack_totals,
                              const struct nb_observation *stack, enum nb_type type)
{
    struct nb_table *accounts = &stack_totals->accounts;
    uint64_t unnamed_before = stack_totals->stacks.origins.gauge.overflows;
    struct account key = {nb_window_place(&stack_totals->stacks, stack), .type = type};
    if (key.ref.origin == NB_ROOT)
        return NB_NONE;
    bool fits = has_room(accounts, &key, 16);
    accounts->gauge.overflows +=
        !fits || stack_totals->stacks.origins.gauge.overflows > unnamed_before;
    if (!fits)
        key = fallback_for(stack_totals, stack, key);
    return nb_table_intern(accounts, &key);
}

void nb_stack_totals_add(struct nb_stack_totals *stack_totals, uint32_t account, enum nb_type type,
                         uint64_t value)
{
    if (account != NB_NONE) {
        struct account *it = account_at(stack_totals, account);
        it->values[type - it->type] += value;
    } else if (value > 0) {
        stack_totals->made++;
        stack_totals->lost++;
    }
}

void nb_stack_totals_hold(struct nb_stack_totals *stack_totals, uint32_t account)
{
    if (account != NB_NONE)
        account_at(stack_totals, account)->is_held = true;
}

bool nb_stack_totals_is_filling(const struct nb_stack_totals *stack_totals)
{
    const struct nb_table *accounts = &stack_totals->accounts;
    return accounts->count > stack_totals->kept + accounts->gauge.capacity / 16 &&
           (nb_table_room(accounts) < accounts->gauge.capacity / 5 ||
            nb_window_is_filling(&stack_totals->stacks, 5));
}

/* ---- A window's end ---- */

static void enter(struct nb_stack_totals *stack_totals, struct nb_window *window, enum nb_type type,
                  struct account *account)
{
    uint32_t index = type - account->type;
    if (index >= NB_SET_SIZE_LIMIT)
        return;
    uint64_t value = account->values[index];
    account->values[index] = 0;
    if (nb_sample_types[type].unit == NB_UNIT_MICROSECONDS) /* collected in nanoseconds */
        value = (value + 500) / 1000;
    if (value > 0) {
        stack_totals->made++;
        stack_totals->lost += !nb_window_add_total(window, type, account->copy, value);
    }
}

static uint16_t carry_over(struct nb_stack_totals *stack_totals, const struct nb_window *window,
                           struct account old)
{
    uint32_t totals = 0;
    for (size_t i = 0; i < NB_COUNT(old.values); i++)
        totals += old.values[i] > 0;
    if (!old.is_held && totals == 0)
        return NB_ROOT;
    struct account key = {nb_window_copy(&stack_totals->stacks, window, old.copy),
                          .type = old.type};
    uint32_t id =
        key.ref.origin == NB_ROOT ? NB_NONE : nb_table_intern(&stack_totals->accounts, &key);
    for (uint32_t i = 0; i < NB_COUNT(old.values); i++)
        nb_stack_totals_add(stack_totals, id, old.type + i, old.values[i]);
    return (uint16_t)id;
}

/* The window holds the stacks while our own tables are cleared. */
void nb_stack_totals_close(struct nb_stack_totals *stack_totals, struct nb_window *window,
                           uint32_t types)
{
    const uint32_t count = stack_totals->accounts.count;
    for (uint32_t id = 0; id < count; id++)
        account_at(stack_totals, id)->copy =
            nb_window_copy(window, &stack_totals->stacks, account_at(stack_totals, id)->ref);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        for (uint32_t id = 0; nb_types_have(types, type) && id < count; id++)
            enter(stack_totals, window, type, account_at(stack_totals, id));
    }

    nb_window_start(&stack_totals->stacks, 0);
    nb_table_clear(&stack_totals->accounts);
    for (uint32_t id = 0; id < count; id++)
        stack_totals->moved[id] = carry_over(stack_totals, window, *account_at(stack_totals, id));
    stack_totals->kept = stack_totals->accounts.count;
}

uint32_t nb_stack_totals_renumber(const struct nb_stack_totals *stack_totals, uint32_t account)
{
    return account == NB_NONE || stack_totals->moved[account] == NB_ROOT
               ? NB_NONE
               : stack_totals->moved[account];
}
