#include "symbolize/sorted_symbols.h"

#include "elf/headers.h"

#include <stdlib.h>

void nb_sorted_symbols_init(struct nb_sorted_symbols *sorted, struct nb_arena *arena, size_t size)
{
    *sorted = (struct nb_sorted_symbols){
        .capacity = nb_arena_fit(size, sizeof(*sorted->buffer), UINT32_MAX)};
    sorted->buffer = nb_arena_take(arena, sorted->capacity * sizeof(*sorted->buffer));
}

static int by_address(const void *left, const void *right)
{
    const struct nb_symbol *a = left;
    const struct nb_symbol *b = right;
    return a->start != b->start ? NB_COMPARE(a->start, b->start) : NB_COMPARE(a->order, b->order);
}

/* ---- One pass. Once the buffer is full it is a max-heap, with the last symbol on top. ---- */

static void sift_down(struct nb_sorted_symbols *sorted, uint32_t at)
{
    struct nb_symbol *heap = sorted->buffer;
    struct nb_symbol symbol = heap[at];
    for (uint32_t child; (child = 2 * at + 1) < sorted->count; at = child) {
        child += child + 1 < sorted->count && by_address(&heap[child + 1], &heap[child]) > 0;
        if (by_address(&heap[child], &symbol) < 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = symbol;
}

/* A symbol with no size runs up to the next symbol, which .dynsym may lack, so skip it there. */
static bool wants(void *context, const struct nb_symbol *symbol)
{
    const struct nb_sorted_symbols *sorted = context;
    return by_address(symbol, &sorted->previous) > 0 &&
           (sorted->count < sorted->capacity || by_address(symbol, sorted->buffer) < 0) &&
           (symbol->size > 0 || !symbol->is_exported) &&
           nb_elf_segment_at(sorted->elf, symbol->start);
}

static void keep(void *context, const struct nb_symbol *symbol)
{
    struct nb_sorted_symbols *sorted = context;
    if (sorted->count == sorted->capacity) {
        sorted->buffer[0] = *symbol;
        sift_down(sorted, 0);
        return;
    }
    sorted->buffer[sorted->count++] = *symbol;
    for (uint32_t at = sorted->count == sorted->capacity ? sorted->count / 2 : 0; at > 0; at--)
        sift_down(sorted, at - 1);
}

static void fill(struct nb_sorted_symbols *sorted)
{
    sorted->count = sorted->next = 0;
    nb_symbols_each(sorted->elf, (struct nb_symbol_visitor){wants, keep, sorted});
    qsort(sorted->buffer, sorted->count, sizeof(*sorted->buffer), by_address);
}

/* ---- From symbols to functions ---- */

static const struct nb_symbol *peek(struct nb_sorted_symbols *sorted)
{
    if (sorted->next == sorted->capacity) {
        sorted->previous = sorted->buffer[sorted->next - 1];
        fill(sorted);
    }
    return sorted->next < sorted->count ? &sorted->buffer[sorted->next] : NULL;
}

static void advance(struct nb_sorted_symbols *sorted)
{
    const struct nb_symbol *alias = peek(sorted);
    sorted->lookahead = alias ? *alias : (struct nb_symbol){0};
    if (!alias)
        return;
    uint32_t least = 0;
    for (sorted->next++; (alias = peek(sorted)) && alias->start == sorted->lookahead.start;
         sorted->next++) {
        least = least ? least : nb_symbol_penalty(sorted->elf, &sorted->lookahead);
        uint32_t penalty = nb_symbol_penalty(sorted->elf, alias);
        if (penalty < least) {
            least = penalty;
            sorted->lookahead = *alias;
        }
    }
}

bool nb_sorted_symbols_start(struct nb_sorted_symbols *sorted, const struct nb_elf *elf)
{
    sorted->elf = elf;
    sorted->previous = (struct nb_symbol){0};
    fill(sorted);
    advance(sorted);
    return sorted->lookahead.name_offset != 0;
}

bool nb_sorted_symbols_next(struct nb_sorted_symbols *sorted, struct nb_symbol *function)
{
    const struct nb_symbol *lookahead = &sorted->lookahead;
    if (!lookahead->name_offset)
        return false;
    *function = *lookahead;
    do /* skip the labels inside the function */
        advance(sorted);
    while (lookahead->name_offset && !lookahead->size &&
           lookahead->start - function->start < function->size);

    const struct nb_elf_span *code = nb_elf_segment_at(sorted->elf, function->start);
    uint64_t room = code->size - (function->start - code->address);
    if (lookahead->name_offset)
        room = NB_MIN(room, lookahead->start - function->start);
    uint64_t size =
        function->size ? function->size : nb_elf_rest_of_section(sorted->elf, function->start);
    function->size = (uint32_t)NB_MIN(size, room);
    return true;
}
