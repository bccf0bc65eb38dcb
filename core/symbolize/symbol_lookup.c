#include "symbolize/symbol_lookup.h"

#include "symbolize/list_elf_functions.h"

#include <stdlib.h>

#define UNSIZED_REACH (64 * NB_KIB) /* the most bytes that a symbol with no size covers */

#define BUCKET_LIMIT 2048
#define BUCKETS_PER_QUERY 8

struct search {
    const struct nb_elf *elf;
    struct nb_symbol_query *queries;
    size_t count;
    size_t first; /* the first query at or after the current symbol */

    /* The queries' addresses, cut into equal buckets. Each bucket has its first query's index. */
    unsigned bucket_log2;
    size_t bucket_count;
    uint16_t firsts[BUCKET_LIMIT + 1];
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

static uint64_t bucket_of(const struct search *search, uint64_t address)
{
    const uint64_t lowest = search->queries[0].address;
    return (NB_MAX(address, lowest) - lowest) >> search->bucket_log2;
}

static void fill_buckets(struct search *search)
{
    search->bucket_count = NB_MIN(search->count * BUCKETS_PER_QUERY, BUCKET_LIMIT);
    while (bucket_of(search, search->queries[search->count - 1].address) >= search->bucket_count)
        search->bucket_log2++;
    for (size_t bucket = 0, first = 0; bucket <= search->bucket_count; bucket++) {
        while (first < search->count && bucket_of(search, search->queries[first].address) < bucket)
            first++;
        search->firsts[bucket] = (uint16_t)first;
    }
}

/* This runs for every symbol of a file. Most buckets are empty, and then it has nothing
 * to search. */
static bool wants(void *context, const struct nb_symbol *symbol)
{
    struct search *search = context;
    const uint64_t bucket = bucket_of(search, symbol->start);
    if (bucket >= search->bucket_count)
        return false;
    const size_t first = search->firsts[bucket];
    search->first = first + nb_queries_from(search->queries + first,
                                            search->firsts[bucket + 1] - first, symbol->start);
    return reaches(search, symbol, search->first);
}

/* Whether a symbol has a better name than the alias that the query has. */
static bool beats_alias(const struct search *search, const struct nb_symbol *symbol,
                        const struct nb_symbol_query *query)
{
    const struct nb_symbol alias = {.size = query->is_sized,
                                    .name_offset = query->name_offset,
                                    .name_limit = query->name_limit,
                                    .is_local = query->is_local};
    return nb_symbol_penalty(search->elf, symbol) < nb_symbol_penalty(search->elf, &alias);
}

/* A symbol with no size matches only if it lies in the function that the unwinder has found. It
 * gives way to a symbol that has a size. */
static void match_symbol(void *context, const struct nb_symbol *symbol)
{
    const struct search *search = context;
    uint32_t compared = 0; /* the name of the last alias, since a comparison reads the file */
    bool is_better = false;
    for (size_t i = search->first; reaches(search, symbol, i); i++) {
        struct nb_symbol_query *query = &search->queries[i];
        uint32_t distance = (uint32_t)(query->address - symbol->start);
        const bool is_sized = symbol->size > 0;
        if ((!is_sized &&
             (distance > query->function_offset || (query->name_offset && query->is_sized))) ||
            (query->name_offset && distance > query->distance && is_sized == query->is_sized))
            continue;
        const bool has_alias = query->name_offset && distance == query->distance;
        if (has_alias && query->name_offset != compared) {
            compared = query->name_offset;
            is_better = beats_alias(search, symbol, query);
        }
        if (has_alias && !is_better)
            continue;
        query->name_offset = symbol->name_offset;
        query->name_limit = symbol->name_limit;
        query->distance = distance;
        query->is_sized = is_sized;
        query->is_local = symbol->is_local;
    }
}

void nb_symtab_find(const struct nb_elf *elf, struct nb_symbol_query *queries, size_t count)
{
    for (size_t done = 0; done < count; done += UINT16_MAX) {
        struct search search = {elf, queries + done, .count = NB_MIN(count - done, UINT16_MAX)};
        fill_buckets(&search);
        nb_symbols_each(elf, (struct nb_symbol_visitor){wants, match_symbol, &search});
    }
}
