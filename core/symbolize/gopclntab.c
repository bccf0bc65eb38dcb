#include "symbolize/gopclntab.h"

#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

void nb_gopclntab_each(struct nb_cursor table, uint64_t text,
                       void (*visit)(void *context, const struct nb_go_function *function),
                       void *context)
{
    const uint64_t base = table.offset;
    uint64_t magic = nb_cursor_le(&table, 4);
    nb_cursor_skip(&table, 3);
    size_t word = nb_cursor_u8(&table);
    bool is_relative = magic == MAGIC_1_18 || magic == MAGIC_1_20;
    if ((!is_relative && magic != MAGIC_1_16) || (word != 4 && word != 8))
        return;

    uint64_t count = nb_cursor_le(&table, word);
    nb_cursor_skip(&table, word); /* the number of files */
    uint64_t stated_text = is_relative ? nb_cursor_le(&table, word) : 0;
    uint64_t origin = !is_relative ? 0 : stated_text ? stated_text : text;
    uint64_t names = base + nb_cursor_le(&table, word);
    nb_cursor_skip(&table, 3 * word); /* the tables of units, files and values by pc */
    uint64_t functions = base + nb_cursor_le(&table, word);

    /* Each entry is a start and the offset of a record, whose second field locates the name. A
     * function ends at the next entry's start. */
    size_t field = is_relative ? 4 : word;
    for (uint64_t i = 0; i < count && !table.failed; i++) {
        struct nb_go_function function = {.table = &table, .names = names};
        table.offset = functions + 2 * field * i;
        function.start = origin + nb_cursor_le(&table, field);
        function.name_field = functions + nb_cursor_le(&table, field) + field;
        function.end = origin + nb_cursor_le(&table, field);
        if (!table.failed && function.start < function.end)
            visit(context, &function);
    }
}

uint64_t nb_gopclntab_name(const struct nb_go_function *function)
{
    function->table->offset = function->name_field;
    uint64_t offset = function->names + nb_cursor_le(function->table, 4);
    return !function->table->failed && offset < function->table->end ? offset : 0;
}
