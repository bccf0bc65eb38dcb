/* Accumulates totals by stack, for every type but CPU, and moves them into a window at its end.
 *
 * An "account" holds the running totals of one stack and origin. A held account outlasts the
 * window, for a thread that is still waiting or an allocation that is still in use. */
#pragma once

#include "profile/wait_list.h"
#include "profile/window.h"

/* The account of a process that is not selected. What is added to it counts nowhere. */
#define NB_LEFT_OUT (NB_NONE - 1)

struct nb_stack_totals {
    struct nb_window stacks; /* stores only stacks and origins, and no samples */
    struct nb_table accounts;
    uint16_t *new_ids;
    uint32_t kept; /* how many accounts were carried over from the previous window */

    /* The number of totals that were produced, and how many of those found no room. */
    uint64_t made, lost;

    struct nb_wait_list waits;
    bool ends_window_for_waits;
};

/* Takes all of the arena. The tables are sized to fit in `percent` of a window like `model`. */
void nb_stack_totals_init(struct nb_stack_totals *totals, struct nb_arena *arena,
                          const struct nb_window *model, unsigned percent, uint32_t most_waits);

/* Returns the stack's account for `type`; an account for the heap's first type serves all four. As
 * room runs out, the stack or the thread becomes [dropped], then both; then NB_NONE is returned. */
uint32_t nb_stack_totals_open(struct nb_stack_totals *totals, const struct nb_observation *stack,
                              enum nb_type type);

/* These accept NB_NONE as the account. A hold lasts until the next nb_stack_totals_close. */
void nb_stack_totals_add(struct nb_stack_totals *totals, uint32_t account, enum nb_type type,
                         uint64_t value);
void nb_stack_totals_hold(struct nb_stack_totals *totals, uint32_t account);

/* Puts the account in the next snapshot even if its value is 0. */
void nb_stack_totals_show_zero(struct nb_stack_totals *totals, uint32_t account);

void nb_stack_totals_add_wait(struct nb_stack_totals *totals, uint32_t account, struct nb_wait wait,
                              uint64_t runnable_ns);

/* Whether the tables are nearly full, and closing them now would make room. */
bool nb_stack_totals_is_filling(const struct nb_stack_totals *totals);

/* Moves the totals of `types`, and the waits, to the window. Keeps only the accounts that are held
 * or have totals of other types. These get new ids, which nb_stack_totals_renumber gives. */
void nb_stack_totals_close(struct nb_stack_totals *totals, struct nb_window *window,
                           uint32_t types);
uint32_t nb_stack_totals_renumber(const struct nb_stack_totals *totals, uint32_t account);
