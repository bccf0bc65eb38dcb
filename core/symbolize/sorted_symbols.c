#include "symbolize/sorted_symbols.h"

#include <stdlib.h>

void nb_roll_init(struct nb_roll *roll, struct nb_arena *arena, size_t size)
{
    *roll = (struct nb_roll){.capacity = nb_arena_fit(size, sizeof(*roll->batch), UINT32_MAX)};
    roll->batch = nb_arena_take(arena, roll->capacity * sizeof(*roll->batch));
}

static int by_place(const void *left, const void *right)
{
    const struct nb_symbol *a = left;
    const struct nb_symbol *b = right;
    return a->start != b->start ? NB_COMPARE(a->start, b->start) : NB_COMPARE(a->order, b->order);
}

/* ---- One pass. Once the batch is full it is a heap, with its last symbol on top. ---- */

static void sink(struct nb_roll *roll, uint32_t at)
{
    struct nb_symbol *heap = roll->batch;
    struct nb_symbol symbol = heap[at];
    for (uint32_t child; (child = 2 * at + 1) < roll->count; at = child) {
        child += child + 1 < roll->count && by_place(&heap[child + 1], &heap[child]) > 0;
        if (by_place(&heap[child], &symbol) < 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = symbol;
}

/* A symbol with no size runs up to the next, which only a whole table can be trusted to have. */
static bool wants(void *context, const struct nb_symbol *symbol)
{
    const struct nb_roll *roll = context;
    return by_place(symbol, &roll->after) > 0 &&
           (roll->count < roll->capacity || by_place(symbol, roll->batch) < 0) &&
           (symbol->size > 0 || !symbol->is_exported) &&
           nb_elf_segment_at(roll->elf, symbol->start);
}

static void keep(void *context, const struct nb_symbol *symbol)
{
    struct nb_roll *roll = context;
    if (roll->count == roll->capacity) {
        roll->batch[0] = *symbol;
        sink(roll, 0);
        return;
    }
    roll->batch[roll->count++] = *symbol;
    for (uint32_t at = roll->count == roll->capacity ? roll->count / 2 : 0; at > 0; at--)
        sink(roll, at - 1);
}

static void fill(struct nb_roll *roll)
{
    roll->count = roll->next = 0;
    nb_symbols_each(roll->elf, (struct nb_symbol_visitor){wants, keep, roll});
    qsort(roll->batch, roll->count, sizeof(*roll->batch), by_place);
}

/* ---- From symbols to functions ---- */

static const struct nb_symbol *peek(struct nb_roll *roll)
{
    if (roll->next == roll->capacity) {
        roll->after = roll->batch[roll->next - 1];
        fill(roll);
    }
    return roll->next < roll->count ? &roll->batch[roll->next] : NULL;
}

static void choose_coming(struct nb_roll *roll)
{
    const struct nb_symbol *alias = peek(roll);
    roll->coming = alias ? *alias : (struct nb_symbol){0};
    if (!alias)
        return;
    uint32_t least = 0;
    for (roll->next++; (alias = peek(roll)) && alias->start == roll->coming.start; roll->next++) {
        least = least ? least : nb_symbol_penalty(roll->elf, &roll->coming);
        uint32_t penalty = nb_symbol_penalty(roll->elf, alias);
        if (penalty < least) {
            least = penalty;
            roll->coming = *alias;
        }
    }
}

bool nb_roll_start(struct nb_roll *roll, const struct nb_elf *elf)
{
    roll->elf = elf;
    roll->after = (struct nb_symbol){0};
    fill(roll);
    choose_coming(roll);
    return roll->coming.name_offset != 0;
}

bool nb_roll_next(struct nb_roll *roll, struct nb_symbol *function)
{
    const struct nb_symbol *coming = &roll->coming;
    if (!coming->name_offset)
        return false;
    *function = *coming;
    do /* past the labels inside it */
        choose_coming(roll);
    while (coming->name_offset && !coming->size &&
           coming->start - function->start < function->size);

    const struct nb_elf_span *code = nb_elf_segment_at(roll->elf, function->start);
    uint64_t room = code->size - (function->start - code->address);
    if (coming->name_offset)
        room = NB_MIN(room, coming->start - function->start);
    uint64_t size =
        function->size ? function->size : nb_elf_rest_of_section(roll->elf, function->start);
    function->size = (uint32_t)NB_MIN(size, room);
    return true;
}
