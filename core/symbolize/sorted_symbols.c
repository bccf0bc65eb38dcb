#include "symbolize/sorted_symbols.h"

#include <stdlib.h>

void nb_sorted_symbols_init(struct nb_sorted_symbols *sorted_symbols, struct nb_arena *arena,
                            size_t size)
{
    *sorted_symbols = (struct nb_sorted_symbols){
        .capacity = nb_arena_fit(size, sizeof(*sorted_symbols->batch), UINT32_MAX)};
    sorted_symbols->batch =
        nb_arena_take(arena, sorted_symbols->capacity * sizeof(*sorted_symbols->batch));
}

static int by_place(const void *left, const void *right)
{
    const struct nb_symbol *a = left;
    const struct nb_symbol *b = right;
    return a->start != b->start ? NB_COMPARE(a->start, b->start) : NB_COMPARE(a->order, b->order);
}

/* ---- One pass. Once the batch is full it is a heap, with its last symbol on top. ---- */

static void sink(struct nb_sorted_symbols *sorted_symbols, uint32_t at)
{
    struct nb_symbol *heap = sorted_symbols->batch;
    struct nb_symbol symbol = heap[at];
    for (uint32_t child; (child = 2 * at + 1) < sorted_symbols->count; at = child) {
        child += child + 1 < sorted_symbols->count && by_place(&heap[child + 1], &heap[child]) > 0;
        if (by_place(&heap[child], &symbol) < 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = symbol;
}

/* A symbol with no size runs up to the next, which only a whole table can be trusted to have. */
static bool wants(void *context, const struct nb_symbol *symbol)
{
    const struct nb_sorted_symbols *sorted_symbols = context;
    return by_place(symbol, &sorted_symbols->after) > 0 &&
           (sorted_symbols->count < sorted_symbols->capacity ||
            by_place(symbol, sorted_symbols->batch) < 0) &&
           (symbol->size > 0 || !symbol->is_exported) &&
           nb_elf_segment_at(sorted_symbols->elf, symbol->start);
}

static void keep(void *context, const struct nb_symbol *symbol)
{
    struct nb_sorted_symbols *sorted_symbols = context;
    if (sorted_symbols->count == sorted_symbols->capacity) {
        sorted_symbols->batch[0] = *symbol;
        sink(sorted_symbols, 0);
        return;
    }
    sorted_symbols->batch[sorted_symbols->count++] = *symbol;
    for (uint32_t at = sorted_symbols->count == sorted_symbols->capacity ? sorted_symbols->count / 2
                                                                         : 0;
         at > 0; at--)
        sink(sorted_symbols, at - 1);
}

static void fill(struct nb_sorted_symbols *sorted_symbols)
{
    sorted_symbols->count = sorted_symbols->next = 0;
    nb_symbols_each(sorted_symbols->elf, (struct nb_symbol_visitor){wants, keep, sorted_symbols});
    qsort(sorted_symbols->batch, sorted_symbols->count, sizeof(*sorted_symbols->batch), by_place);
}

/* ---- From symbols to functions ---- */

static const struct nb_symbol *peek(struct nb_sorted_symbols *sorted_symbols)
{
    if (sorted_symbols->next == sorted_symbols->capacity) {
        sorted_symbols->after = sorted_symbols->batch[sorted_symbols->next - 1];
        fill(sorted_symbols);
    }
    return sorted_symbols->next < sorted_symbols->count
               ? &sorted_symbols->batch[sorted_symbols->next]
               : NULL;
}

static void choose_coming(struct nb_sorted_symbols *sorted_symbols)
{
    const struct nb_symbol *alias = peek(sorted_symbols);
    sorted_symbols->coming = alias ? *alias : (struct nb_symbol){0};
    if (!alias)
        return;
    uint32_t least = 0;
    for (sorted_symbols->next++;
         (alias = peek(sorted_symbols)) && alias->start == sorted_symbols->coming.start;
         sorted_symbols->next++) {
        least = least ? least : nb_symbol_penalty(sorted_symbols->elf, &sorted_symbols->coming);
        uint32_t penalty = nb_symbol_penalty(sorted_symbols->elf, alias);
        if (penalty < least) {
            least = penalty;
            sorted_symbols->coming = *alias;
        }
    }
}

bool nb_sorted_symbols_start(struct nb_sorted_symbols *sorted_symbols, const struct nb_elf *elf)
{
    sorted_symbols->elf = elf;
    sorted_symbols->after = (struct nb_symbol){0};
    fill(sorted_symbols);
    choose_coming(sorted_symbols);
    return sorted_symbols->coming.name_offset != 0;
}

bool nb_sorted_symbols_next(struct nb_sorted_symbols *sorted_symbols, struct nb_symbol *function)
{
    const struct nb_symbol *coming = &sorted_symbols->coming;
    if (!coming->name_offset)
        return false;
    *function = *coming;
    do /* past the labels inside it */
        choose_coming(sorted_symbols);
    while (coming->name_offset && !coming->size &&
           coming->start - function->start < function->size);

    const struct nb_elf_span *code = nb_elf_segment_at(sorted_symbols->elf, function->start);
    uint64_t room = code->size - (function->start - code->address);
    if (coming->name_offset)
        room = NB_MIN(room, coming->start - function->start);
    uint64_t size = function->size ? function->size
                                   : nb_elf_rest_of_section(sorted_symbols->elf, function->start);
    function->size = (uint32_t)NB_MIN(size, room);
    return true;
}
