#include "profile/stack_totals.h"

#define STACKS_PERCENT 75

struct account {
    struct nb_stack_ref ref;
    uint32_t type; /* the type of values[0] */
    uint64_t values[NB_SET_SIZE_LIMIT];
    struct nb_stack_ref copy; /* the same stack in the output window, during a close */
    bool is_held;
    bool shows_zero; /* in the next snapshot */
};

static struct account *account_at(const struct nb_stack_totals *totals, uint32_t id)
{
    return nb_table_at(&totals->accounts, id);
}

void nb_stack_totals_init(struct nb_stack_totals *totals, struct nb_arena *arena,
                          const struct nb_window *model, unsigned percent, uint32_t most_waits)
{
    *totals = (struct nb_stack_totals){0};
    size_t size = NB_MIN(nb_percent(arena->left, STACKS_PERCENT), nb_percent(model->size, percent));
    struct nb_arena for_stacks = nb_arena_split(arena, size);
    nb_window_init(&totals->stacks, &for_stacks, model->names_frames);
    nb_window_start(&totals->stacks, 0);

    uint32_t most = (uint32_t)nb_percent(model->gauge.capacity, percent) / NB_SET_SIZE_LIMIT;
    nb_wait_list_init(
        &totals->waits, arena,
        nb_arena_fit(arena->left / 5, sizeof(struct nb_wait), NB_MIN(most, most_waits)));
    totals->new_ids = nb_arena_take(arena, most * sizeof(*totals->new_ids));
    nb_table_init(&totals->accounts, arena, arena->left, most, sizeof(struct account),
                  offsetof(struct account, values));
}

/* Whether the account exists, or more than 1/`fraction` of the table is free. */
static bool has_room(const struct nb_table *accounts, const struct account *key, uint32_t fraction)
{
    return key->ref.origin != NB_ROOT &&
           (nb_table_room(accounts) > accounts->gauge.capacity / fraction ||
            nb_table_find(accounts, key) != NB_NONE);
}

/* Returns a less detailed key, for a nearly full table. If there are many threads, the thread is
 * dropped before the stack. */
static struct account fallback_for(struct nb_stack_totals *totals,
                                   const struct nb_observation *stack, struct account key)
{
    const struct nb_table *accounts = &totals->accounts;
    struct account no_thread = key;
    no_thread.ref.origin = nb_window_dropped_origin(&totals->stacks, stack);
    if (totals->stacks.origins.count > accounts->count / 8 && has_room(accounts, &no_thread, 96))
        return no_thread;
    key.ref.stack = no_thread.ref.stack = NB_DROPPED_STACK;
    return has_room(accounts, &key, 32) || no_thread.ref.origin == NB_ROOT ? key : no_thread;
}

uint32_t nb_stack_totals_open(struct nb_stack_totals *totals, const struct nb_observation *stack,
                              enum nb_type type)
{
    struct nb_table *accounts = &totals->accounts;
    uint64_t overflows_before = totals->stacks.origins.gauge.overflows;
    struct account key = {nb_window_intern(&totals->stacks, stack), .type = type};
    if (key.ref.origin == NB_ROOT)
        return NB_NONE;
    bool fits = has_room(accounts, &key, 16);
    accounts->gauge.overflows += !fits || totals->stacks.origins.gauge.overflows > overflows_before;
    if (!fits)
        key = fallback_for(totals, stack, key);
    return nb_table_intern(accounts, &key);
}

void nb_stack_totals_add(struct nb_stack_totals *totals, uint32_t account, enum nb_type type,
                         uint64_t value)
{
    if (account < NB_LEFT_OUT) {
        struct account *it = account_at(totals, account);
        it->values[type - it->type] += value;
    } else if (account == NB_NONE && value > 0) {
        totals->made++;
        totals->lost++;
    }
}

void nb_stack_totals_hold(struct nb_stack_totals *totals, uint32_t account)
{
    if (account < NB_LEFT_OUT)
        account_at(totals, account)->is_held = true;
}

void nb_stack_totals_show_zero(struct nb_stack_totals *totals, uint32_t account)
{
    if (account < NB_LEFT_OUT)
        account_at(totals, account)->shows_zero = true;
}

void nb_stack_totals_add_wait(struct nb_stack_totals *totals, uint32_t account, struct nb_wait wait,
                              uint64_t runnable_ns)
{
    wait.account = account;
    if (account < NB_LEFT_OUT)
        nb_wait_list_add(&totals->waits, wait, runnable_ns);
}

bool nb_stack_totals_is_filling(const struct nb_stack_totals *totals)
{
    const struct nb_table *accounts = &totals->accounts;
    if (totals->ends_window_for_waits && totals->waits.count > totals->waits.gauge.capacity / 4 * 3)
        return true;
    return accounts->count > totals->kept + accounts->gauge.capacity / 16 &&
           (nb_table_room(accounts) < accounts->gauge.capacity / 5 ||
            nb_window_is_filling(&totals->stacks, 5));
}

/* ---- A window's end ---- */

static void move_to_window(struct nb_stack_totals *totals, struct nb_window *window,
                           enum nb_type type, struct account *account)
{
    uint32_t index = type - account->type;
    if (index >= NB_SET_SIZE_LIMIT)
        return;
    uint64_t value = account->values[index];
    account->values[index] = 0;
    if (nb_sample_types[type].unit == NB_UNIT_MICROSECONDS) /* collected in nanoseconds */
        value = (value + 500) / 1000;
    if (value > 0 || (account->shows_zero && nb_type_is_snapshot(type))) {
        totals->made++;
        totals->lost += !nb_window_add_total(window, type, account->copy, value);
    }
}

static void move_waits(struct nb_stack_totals *totals, struct nb_window *window)
{
    struct nb_wait_list *list = &totals->waits;
    const int64_t start_us =
        (int64_t)(window->start_ns / NB_NS_PER_MS * 1000); /* as it is stored */
    for (uint32_t i = 0; i < list->count; i++) {
        const struct nb_wait *it = &list->waits[i];
        const uint64_t value = nb_wait_pack((struct nb_stored_wait){
            (int64_t)(it->end_ns / 1000) - start_us, (uint64_t)it->length_ns / 1000, it->kind});
        list->gauge.overflows +=
            value == 0 || !nb_window_add_total(window, NB_TYPE_WAIT,
                                               account_at(totals, it->account)->copy, value);
    }
    list->count = 0;
}

static uint16_t carry_over(struct nb_stack_totals *totals, const struct nb_window *window,
                           struct account old)
{
    uint32_t value_count = 0;
    for (size_t i = 0; i < NB_COUNT(old.values); i++)
        value_count += old.values[i] > 0;
    if (!old.is_held && !old.shows_zero && value_count == 0)
        return NB_ROOT;
    struct account key = {nb_window_copy(&totals->stacks, window, old.copy), .type = old.type};
    uint32_t id = key.ref.origin == NB_ROOT ? NB_NONE : nb_table_intern(&totals->accounts, &key);
    for (uint32_t i = 0; i < NB_COUNT(old.values); i++)
        nb_stack_totals_add(totals, id, old.type + i, old.values[i]);
    if (old.shows_zero)
        nb_stack_totals_show_zero(totals, id);
    return (uint16_t)id;
}

/* The window holds copies of the stacks while our own tables are cleared. */
void nb_stack_totals_close(struct nb_stack_totals *totals, struct nb_window *window, uint32_t types)
{
    const uint32_t count = totals->accounts.count;
    for (uint32_t id = 0; id < count; id++)
        account_at(totals, id)->copy =
            nb_window_copy(window, &totals->stacks, account_at(totals, id)->ref);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        for (uint32_t id = 0; nb_types_have(types, type) && id < count; id++)
            move_to_window(totals, window, type, account_at(totals, id));
    }
    move_waits(totals, window);

    nb_window_start(&totals->stacks, 0);
    nb_table_clear(&totals->accounts);
    for (uint32_t id = 0; id < count; id++) {
        account_at(totals, id)->shows_zero &= !(types & nb_snapshot_types());
        totals->new_ids[id] = carry_over(totals, window, *account_at(totals, id));
    }
    totals->kept = totals->accounts.count;
}

uint32_t nb_stack_totals_renumber(const struct nb_stack_totals *totals, uint32_t account)
{
    if (account >= NB_LEFT_OUT)
        return account;
    return totals->new_ids[account] == NB_ROOT ? NB_NONE : totals->new_ids[account];
}
