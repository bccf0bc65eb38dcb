#include "elf/gopclntab.h"

#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

/* Offsets in a function's record, from its second field. */
enum {
    RECORD_NAME = 0,
    RECORD_FRAME_SIZES = 12,
    RECORD_KIND = 32, /* a byte, and then a byte of flags. Go 1.20 put a line before it */
};

#define FLAG_WRITES_SP 2

bool nb_gopclntab_open(struct nb_go_table *table, struct nb_cursor *cursor, uint64_t text)
{
    const uint64_t base = cursor->offset;
    const uint64_t magic = nb_cursor_le(cursor, 6); /* with two bytes of zero */
    *table = (struct nb_go_table){cursor, .version = magic == MAGIC_1_16   ? 16
                                                     : magic == MAGIC_1_18 ? 18
                                                     : magic == MAGIC_1_20 ? 20
                                                                           : 0};
    table->instruction_unit = nb_cursor_u8(cursor);
    const size_t word = table->word_size = nb_cursor_u8(cursor);
    if (table->version == 0 || (word != 4 && word != 8))
        return false;

    table->count = nb_cursor_le(cursor, word);
    nb_cursor_skip(cursor, word); /* the number of files */
    if (table->version > 16) {
        const uint64_t stated_text = nb_cursor_le(cursor, word);
        table->origin = stated_text ? stated_text : text;
    }
    table->names = base + nb_cursor_le(cursor, word);
    nb_cursor_skip(cursor, 2 * word); /* the tables of units and of files */
    table->values = base + nb_cursor_le(cursor, word);
    table->functions = base + nb_cursor_le(cursor, word);
    return !cursor->failed;
}

/* Each entry is a start and the offset of a record. A function ends at the next entry's start. */
static bool read_entry(const struct nb_go_table *table, uint64_t index,
                       struct nb_go_function *function)
{
    struct nb_cursor *cursor = table->cursor;
    const size_t field = table->version == 16 ? table->word_size : 4;
    cursor->offset = table->functions + 2 * field * index;
    function->table = table;
    function->start = table->origin + nb_cursor_le(cursor, field);
    function->record = table->functions + nb_cursor_le(cursor, field) + field;
    function->end = table->origin + nb_cursor_le(cursor, field);
    return !cursor->failed;
}

void nb_gopclntab_each(struct nb_cursor cursor, uint64_t text,
                       void (*visit)(void *context, const struct nb_go_function *function),
                       void *context)
{
    struct nb_go_table table;
    struct nb_go_function function;
    if (!nb_gopclntab_open(&table, &cursor, text) || !nb_gopclntab_is_placed(&table))
        return;
    for (uint64_t i = 0; i < table.count && read_entry(&table, i, &function); i++) {
        if (function.start < function.end)
            visit(context, &function);
    }
}

bool nb_gopclntab_find(const struct nb_go_table *table, uint64_t address,
                       struct nb_go_function *function)
{
    uint64_t low = 0;
    for (uint64_t high = nb_gopclntab_is_placed(table) ? table->count : 0; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        if (!read_entry(table, middle, function))
            return false;
        if (address < function->start)
            high = middle;
        else if (address >= function->end)
            low = middle + 1;
        else
            return true;
    }
    return false;
}

static uint64_t field_of(const struct nb_go_function *function, unsigned offset, size_t size)
{
    function->table->cursor->offset = function->record + offset;
    return nb_cursor_le(function->table->cursor, size);
}

uint64_t nb_gopclntab_name(const struct nb_go_function *function)
{
    const struct nb_cursor *cursor = function->table->cursor;
    const uint64_t offset = function->table->names + field_of(function, RECORD_NAME, 4);
    return !cursor->failed && offset < cursor->end ? offset : 0;
}

/* The sizes are pairs of varints: a change of the size in zigzag form, and for how many units of
 * code it then holds. The size starts at -1, and a change of 0 ends the list. */
bool nb_gopclntab_frame(const struct nb_go_function *function, uint64_t address,
                        struct nb_go_frame *frame)
{
    const struct nb_go_table *table = function->table;
    struct nb_cursor *cursor = table->cursor;
    const uint64_t kind_and_flags =
        field_of(function, RECORD_KIND + (table->version >= 20 ? 4 : 0), 2);
    const uint64_t sizes = field_of(function, RECORD_FRAME_SIZES, 4);
    *frame = (struct nb_go_frame){-1, function->start, function->start, kind_and_flags != 0,
                                  kind_and_flags >> 8 & FLAG_WRITES_SP};
    cursor->offset = table->values + sizes;
    while (sizes != 0 && frame->end <= address) {
        const uint32_t change = (uint32_t)nb_cursor_uleb(cursor);
        if (change == 0)
            return false;
        frame->size = (int32_t)((uint32_t)frame->size + (change >> 1 ^ -(change & 1)));
        frame->start = frame->end;
        frame->end += nb_cursor_uleb(cursor) * table->instruction_unit;
    }
    return frame->size >= 0 && !cursor->failed;
}
