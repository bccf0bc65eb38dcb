#include "symbolize/symbol_lookup.h"

#include "symbolize/list_elf_functions.h"

#include <stdlib.h>

#define UNSIZED_REACH (64 * NB_KIB) /* the most bytes that a symbol with no size covers */

struct search {
    const struct nb_elf *elf;
    struct nb_symbol_query *queries;
    size_t count;
    size_t first; /* the first query at or after the current symbol */
};

static int by_address(const void *left, const void *right)
{
    return NB_COMPARE(((const struct nb_symbol_query *)left)->address,
                      ((const struct nb_symbol_query *)right)->address);
}

void nb_queries_sort(struct nb_symbol_query *queries, size_t count)
{
    qsort(queries, count, sizeof(*queries), by_address);
}

/* This runs for every symbol of a file, so the binary search avoids unpredictable branches. */
size_t nb_queries_from(const struct nb_symbol_query *queries, size_t count, uint64_t address)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += queries[low + count / 2 - 1].address < address ? count / 2 : 0;
    return low + (count > 0 && queries[low].address < address);
}

static bool reaches(const struct search *search, const struct nb_symbol *symbol, size_t query)
{
    return query < search->count && search->queries[query].address - symbol->start <
                                        (symbol->size ? symbol->size : UNSIZED_REACH);
}

static bool wants(void *context, const struct nb_symbol *symbol)
{
    struct search *search = context;
    search->first = nb_queries_from(search->queries, search->count, symbol->start);
    return reaches(search, symbol, search->first);
}

/* A symbol with no size matches only if the unwind data says that the function starts there. */
static void match_symbol(void *context, const struct nb_symbol *symbol)
{
    const struct search *search = context;
    uint32_t penalty = 0;
    for (size_t i = search->first; reaches(search, symbol, i); i++) {
        struct nb_symbol_query *query = &search->queries[i];
        uint32_t distance = (uint32_t)(query->address - symbol->start);
        if ((symbol->size == 0 && distance != query->function_offset) ||
            (query->name_offset && distance > query->distance))
            continue;
        if (penalty == 0)
            penalty = nb_symbol_penalty(search->elf, symbol);
        if (query->name_offset && distance == query->distance && penalty >= query->penalty)
            continue;
        query->name_offset = symbol->name_offset;
        query->name_limit = symbol->name_limit;
        query->distance = distance;
        query->penalty = penalty;
    }
}

void nb_symtab_find(const struct nb_elf *elf, struct nb_symbol_query *queries, size_t count)
{
    struct search search = {elf, queries, count, 0};
    nb_symbols_each(elf, (struct nb_symbol_visitor){wants, match_symbol, &search});
}
