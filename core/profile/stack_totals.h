/* Totals by stack, for the types that are not counted in samples. They go into a window at its end.
 *
 * An account that is held outlasts the window, as the stack of a thread that is still blocked must,
 * or that of a block that is still in use. */
#pragma once

#include "profile/window.h"

struct nb_stack_totals {
    struct nb_window stacks; /* it has no samples */
    struct nb_table accounts;
    uint16_t *new_ids;
    uint32_t kept; /* accounts, from the window before */

    /* Counted as samples: the totals that were made, and those of them that found no room. */
    uint64_t made, lost;
};

/* Takes all of the arena. What it holds fits `percent` of a window like `model`. */
void nb_stack_totals_init(struct nb_stack_totals *totals, struct nb_arena *arena,
                          const struct nb_window *model, unsigned percent);

/* For one type; or, with the first of the heap's, for all of those. As room runs out, its stack or
 * its thread becomes [dropped], and then both. It is NB_NONE if there is no room even for that. */
uint32_t nb_stack_totals_open(struct nb_stack_totals *totals, const struct nb_observation *stack,
                              enum nb_type type);

/* These take NB_NONE too. */
void nb_stack_totals_add(struct nb_stack_totals *totals, uint32_t account, enum nb_type type,
                         uint64_t value);
void nb_stack_totals_hold(struct nb_stack_totals *totals, uint32_t account);

/* Whether closing it now would make needed room. */
bool nb_stack_totals_is_filling(const struct nb_stack_totals *totals);

/* Moves the totals of `types` to the window. Starts afresh with the accounts that are held or have
 * totals of other types, each of which then has a new number. */
void nb_stack_totals_close(struct nb_stack_totals *totals, struct nb_window *window,
                           uint32_t types);
uint32_t nb_stack_totals_renumber(const struct nb_stack_totals *totals, uint32_t account);
