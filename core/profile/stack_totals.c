#include "profile/stack_totals.h"

#define STACKS_PERCENT 75

struct account {
    struct nb_spot spot;
    uint32_t type; /* that of the first value */
    uint64_t values[NB_HEAP_TYPE_COUNT];
    struct nb_spot copy; /* in the window, while it closes */
    bool is_held;
};

static struct account *account_at(const struct nb_ledger *ledger, uint32_t id)
{
    return nb_table_at(&ledger->accounts, id);
}

void nb_ledger_init(struct nb_ledger *ledger, struct nb_arena *arena, const struct nb_window *model,
                    unsigned percent)
{
    *ledger = (struct nb_ledger){0};
    size_t size = NB_MIN(nb_percent(arena->left, STACKS_PERCENT), nb_percent(model->size, percent));
    struct nb_arena for_stacks = nb_arena_split(arena, size);
    nb_window_init(&ledger->stacks, &for_stacks);
    nb_window_start(&ledger->stacks, 0);

    uint32_t most = (uint32_t)nb_percent(model->gauge.capacity, percent) / NB_HEAP_TYPE_COUNT;
    ledger->moved = nb_arena_take(arena, most * sizeof(*ledger->moved));
    nb_table_init(&ledger->accounts, arena, arena->left, most, sizeof(struct account),
                  offsetof(struct account, values));
}

/* Whether the account exists, or more than 1/`fraction` of the table is free. */
static bool has_room(const struct nb_table *accounts, const struct account *key, uint32_t fraction)
{
    return key->spot.origin != NB_ROOT &&
           (nb_table_room(accounts) > accounts->gauge.capacity / fraction ||
            nb_table_find(accounts, key) != NB_NONE);
}

/* For a table that is nearly full. Where threads are many, their names go before their stacks. */
static struct account fallback_for(struct nb_ledger *ledger, const struct nb_observation *stack,
                                   struct account key)
{
    const struct nb_table *accounts = &ledger->accounts;
    struct account unnamed = key;
    unnamed.spot.origin = nb_window_dropped_origin(&ledger->stacks, stack);
    if (ledger->stacks.origins.count > accounts->count / 8 && has_room(accounts, &unnamed, 32))
        return unnamed;
    key.spot.stack = unnamed.spot.stack = NB_DROPPED_STACK;
    return has_room(accounts, &key, 32) || unnamed.spot.origin == NB_ROOT ? key : unnamed;
}

uint32_t nb_ledger_open(struct nb_ledger *ledger, const struct nb_observation *stack,
                        enum nb_type type)
{
    struct nb_table *accounts = &ledger->accounts;
    uint64_t unnamed_before = ledger->stacks.origins.gauge.overflows;
    struct account key = {nb_window_place(&ledger->stacks, stack), .type = type};
    if (key.spot.origin == NB_ROOT)
        return NB_NONE;
    bool fits = has_room(accounts, &key, 16);
    accounts->gauge.overflows += !fits || ledger->stacks.origins.gauge.overflows > unnamed_before;
    if (!fits)
        key = fallback_for(ledger, stack, key);
    return nb_table_intern(accounts, &key);
}

void nb_ledger_add(struct nb_ledger *ledger, uint32_t account, enum nb_type type, uint64_t value)
{
    if (account != NB_NONE) {
        struct account *it = account_at(ledger, account);
        it->values[type - it->type] += value;
    } else if (value > 0) {
        ledger->made++;
        ledger->lost++;
    }
}

void nb_ledger_hold(struct nb_ledger *ledger, uint32_t account)
{
    if (account != NB_NONE)
        account_at(ledger, account)->is_held = true;
}

bool nb_ledger_is_filling(const struct nb_ledger *ledger)
{
    const struct nb_table *accounts = &ledger->accounts;
    return accounts->count > ledger->kept + accounts->gauge.capacity / 16 &&
           (nb_table_room(accounts) < accounts->gauge.capacity / 5 ||
            nb_window_is_filling(&ledger->stacks, 5));
}

/* ---- A window's end ---- */

static void enter(struct nb_ledger *ledger, struct nb_window *window, enum nb_type type,
                  struct account *account)
{
    uint32_t index = type - account->type;
    if (index >= NB_HEAP_TYPE_COUNT)
        return;
    uint64_t value = account->values[index];
    account->values[index] = 0;
    if (type == NB_TYPE_OFF_CPU) /* it is kept in nanoseconds */
        value = (value + 500) / 1000;
    if (value > 0) {
        ledger->made++;
        ledger->lost += !nb_window_add_total(window, type, account->copy, value);
    }
}

static uint16_t carry_over(struct nb_ledger *ledger, const struct nb_window *window,
                           struct account old)
{
    uint32_t totals = 0;
    for (size_t i = 0; i < NB_COUNT(old.values); i++)
        totals += old.values[i] > 0;
    if (!old.is_held && totals == 0)
        return NB_ROOT;
    struct account key = {nb_window_copy(&ledger->stacks, window, old.copy), .type = old.type};
    uint32_t id = key.spot.origin == NB_ROOT ? NB_NONE : nb_table_intern(&ledger->accounts, &key);
    for (uint32_t i = 0; i < NB_COUNT(old.values); i++)
        nb_ledger_add(ledger, id, old.type + i, old.values[i]);
    return (uint16_t)id;
}

/* The window holds the stacks while our own tables are cleared. */
void nb_ledger_close(struct nb_ledger *ledger, struct nb_window *window, uint32_t types)
{
    const uint32_t count = ledger->accounts.count;
    for (uint32_t id = 0; id < count; id++)
        account_at(ledger, id)->copy =
            nb_window_copy(window, &ledger->stacks, account_at(ledger, id)->spot);
    for (enum nb_type type = NB_TYPE_OFF_CPU; type < NB_TYPE_COUNT; type++) {
        for (uint32_t id = 0; nb_types_have(types, type) && id < count; id++)
            enter(ledger, window, type, account_at(ledger, id));
    }

    nb_window_start(&ledger->stacks, 0);
    nb_table_clear(&ledger->accounts);
    for (uint32_t id = 0; id < count; id++)
        ledger->moved[id] = carry_over(ledger, window, *account_at(ledger, id));
    ledger->kept = ledger->accounts.count;
}

uint32_t nb_ledger_renumber(const struct nb_ledger *ledger, uint32_t account)
{
    return account == NB_NONE || ledger->moved[account] == NB_ROOT ? NB_NONE
                                                                   : ledger->moved[account];
}
