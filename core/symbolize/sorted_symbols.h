/* Lists a file's functions by address, without overlaps, each under the name that its frames get.
 * Symbol tables are unsorted and may be of any size, so they are read in several passes. Each pass
 * keeps as many of the next symbols as fit in a buffer, which is taken from an arena. */
#pragma once

#include "base/arena.h"
#include "symbolize/list_elf_functions.h"

struct nb_sorted_symbols {
    const struct nb_elf *elf;
    struct nb_symbol *buffer;
    uint32_t capacity, count, next;
    struct nb_symbol previous;  /* the last symbol of the previous pass */
    struct nb_symbol lookahead; /* the best alias at the next address; zeroed at the end */
};

/* Takes at most `size` bytes. Listing N symbols takes time in proportion to N * N / size. */
void nb_sorted_symbols_init(struct nb_sorted_symbols *sorted, struct nb_arena *arena, size_t size);

/* Borrows `elf`. False if it lists no function. */
bool nb_sorted_symbols_start(struct nb_sorted_symbols *sorted, const struct nb_elf *elf);

/* Stores the next function, whose size is never 0. Returns false after the last function. */
NB_MUST_CHECK bool nb_sorted_symbols_next(struct nb_sorted_symbols *sorted,
                                          struct nb_symbol *function);
