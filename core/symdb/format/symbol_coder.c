/* References are coded so that the usual values become 0, which compresses to nearly nothing. A
 * node's usual caller is the node before it. Any other reference is usually one more than the
 * greatest so far in its column. */
#include "symdb/format/symbol_coder.h"

static bool is_caller(enum nb_record_kind kind, size_t index)
{
    return kind == NB_RECORD_NODES && index == 0;
}

void nb_symbol_put(struct nb_symbol_coder *coder, const struct nb_record *record,
                   const struct nb_stored_symbol *symbol, struct nb_writer *out)
{
    if (record->kind == NB_RECORD_STRINGS)
        nb_writer_string(out, symbol->text);
    for (size_t i = 0; i < record->reference_count; i++) {
        uint16_t target = symbol->references[i];
        if (is_caller(record->kind, i))
            nb_writer_uleb(out, coder->id - target - 1);
        else
            nb_writer_uleb(out, target == coder->greatest[i] + 1 ? 0 : target + 1U);
        coder->greatest[i] = NB_MAX(coder->greatest[i], target);
    }
    for (size_t i = 0; i < record->number_count; i++)
        nb_writer_uleb(out, symbol->numbers[i]);
    coder->id++;
}

/* The fields that a later release has added are skipped. */
struct nb_stored_symbol nb_symbol_parse(struct nb_symbol_coder *coder,
                                        const struct nb_record *record, struct nb_cursor *cursor)
{
    struct nb_stored_symbol symbol = {.kind = (uint16_t)record->kind};
    if (record->kind == NB_RECORD_STRINGS)
        symbol.text = nb_parse_text(cursor);
    for (size_t i = 0; i < record->reference_count; i++) {
        uint32_t code = nb_parse_number(cursor, UINT16_MAX);
        if (i >= NB_SYMBOL_REFERENCES)
            continue;
        uint32_t target = is_caller(record->kind, i) ? coder->id - code - 1
                          : code == 0                ? coder->greatest[i] + 1U
                                                     : code - 1;
        cursor->failed |= target >= coder->id;
        symbol.references[i] = cursor->failed ? 0 : (uint16_t)target;
        coder->greatest[i] = NB_MAX(coder->greatest[i], symbol.references[i]);
    }
    for (size_t i = 0; i < record->number_count; i++) {
        const uint64_t number = nb_cursor_uleb(cursor);
        if (i < NB_SYMBOL_NUMBERS)
            symbol.numbers[i] = number;
    }
    coder->id++;
    return symbol;
}
