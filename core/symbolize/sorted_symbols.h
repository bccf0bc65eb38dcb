/* A file's functions in order of address, each under the one name that a frame in it gets, and
 * none overlapping. Symbol tables are in no order and may be of any size, so they stream past again
 * and again, and each pass keeps the next batch. */
#pragma once

#include "base/arena.h"
#include "symbolize/elf_symbols.h"

struct nb_sorted_symbols {
    const struct nb_elf *elf;
    struct nb_symbol *buffer;
    uint32_t capacity, count, next;
    struct nb_symbol previous;  /* the last of the batch before */
    struct nb_symbol lookahead; /* the best name at the next address; or no name_offset */
};

/* Takes at most `size` bytes. The time for a table of N symbols falls with N * N / size. */
void nb_sorted_symbols_init(struct nb_sorted_symbols *sorted, struct nb_arena *arena, size_t size);

/* Borrows `elf`. False if it lists no function. */
bool nb_sorted_symbols_start(struct nb_sorted_symbols *sorted, const struct nb_elf *elf);

/* False after the last. The function's size is never 0. */
NB_MUST_CHECK bool nb_sorted_symbols_next(struct nb_sorted_symbols *sorted,
                                          struct nb_symbol *function);
