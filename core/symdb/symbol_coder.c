/* References are coded so that the usual ones are all alike, and compress to nearly nothing: a
 * node's caller is the node before it, and anything else is the first not yet referred to. */
#include "symdb/symbol_coder.h"

#include "profile/task.h"

static const struct {
    uint8_t references, numbers;
} shapes[NB_RECORD_KIND_COUNT] = {
    [NB_RECORD_MAPPINGS] = {3, 3},
    [NB_RECORD_FUNCTIONS] = {2, 1},
    [NB_RECORD_LOCATIONS] = {1, 1},
    [NB_RECORD_NODES] = {2, 0},
    [NB_RECORD_TASKS] = {NB_TASK_NAME_COUNT, 2},
};

static bool is_caller(uint16_t kind, size_t index)
{
    return kind == NB_RECORD_NODES && index == 0;
}

void nb_symbol_put(struct nb_symbol_coder *coder, const struct nb_stored_symbol *symbol,
                   struct nb_pen *out)
{
    if (symbol->kind == NB_RECORD_STRINGS)
        nb_pen_text(out, symbol->text);
    for (size_t i = 0; i < shapes[symbol->kind].references; i++) {
        uint16_t target = symbol->references[i];
        if (is_caller(symbol->kind, i))
            nb_pen_uleb(out, coder->id - target - 1);
        else
            nb_pen_uleb(out, target == coder->greatest[i] + 1 ? 0 : target + 1U);
        coder->greatest[i] = NB_MAX(coder->greatest[i], target);
    }
    for (size_t i = 0; i < shapes[symbol->kind].numbers; i++)
        nb_pen_uleb(out, symbol->numbers[i]);
    coder->id++;
}

struct nb_stored_symbol nb_symbol_take(struct nb_symbol_coder *coder, enum nb_record_kind kind,
                                       struct nb_cursor *cursor)
{
    struct nb_stored_symbol symbol = {.kind = (uint16_t)kind};
    if (kind == NB_RECORD_STRINGS)
        symbol.text = nb_take_text(cursor);
    for (size_t i = 0; i < shapes[kind].references; i++) {
        uint32_t code = nb_take_number(cursor, UINT16_MAX);
        uint32_t target = is_caller(symbol.kind, i) ? coder->id - code - 1
                          : code == 0               ? coder->greatest[i] + 1U
                                                    : code - 1;
        cursor->failed |= target >= coder->id;
        symbol.references[i] = cursor->failed ? 0 : (uint16_t)target;
        coder->greatest[i] = NB_MAX(coder->greatest[i], symbol.references[i]);
    }
    for (size_t i = 0; i < shapes[kind].numbers; i++)
        symbol.numbers[i] = nb_cursor_uleb(cursor);
    coder->id++;
    return symbol;
}
