#include "python/line_table.h"

/* Pairs of bytes: how far the offset moves on, and then how far the line does. */
static uint32_t line_in_3_9(struct nb_cursor *table, uint32_t line, uint32_t offset)
{
    for (uint64_t start = 0;
         nb_cursor_left(table) >= 2 && (start += nb_cursor_u8(table)) <= offset;)
        line += (uint32_t)(int8_t)nb_cursor_u8(table);
    return table->failed ? 0 : line;
}

/* Pairs of bytes: the length of a range of instructions, and how far its line is from the last. */
static uint32_t line_in_3_10(struct nb_cursor *table, uint32_t line, uint32_t offset)
{
    for (uint64_t end = 0; nb_cursor_left(table) >= 2;) {
        end += nb_cursor_u8(table);
        const int8_t step = (int8_t)nb_cursor_u8(table);
        line += step == INT8_MIN ? 0 : (uint32_t)step;
        if (end > offset)
            return step == INT8_MIN || table->failed ? 0 : line;
    }
    return 0;
}

/* Six bits a byte, lowest first, with bit 6 set in all but the last byte. Bit 0 is the sign. */
static uint32_t signed_number(struct nb_cursor *table)
{
    uint32_t number = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = nb_cursor_u8(table);
        number |= (uint32_t)(byte & 0x3f) << shift;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* Each entry starts with the only one of its bytes that has bit 7 set. That byte has the entry's
 * form, and how many instructions of two bytes it covers. */
static uint32_t line_in_3_11(struct nb_cursor *table, uint32_t line, uint32_t offset)
{
    enum {
        SAME_LINE = 10, /* the two forms after it add 1 and 2 */
        NO_COLUMNS = 13,
        LONG,
        NO_LINE
    };
    for (uint64_t end = 0; nb_cursor_left(table) > 0;) {
        const uint8_t byte = nb_cursor_u8(table);
        const unsigned form = byte >> 3 & 15;
        if (!(byte & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_number(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
        end += UINT64_C(2) * ((byte & 7U) + 1);
        if (end > offset)
            return form == NO_LINE || table->failed ? 0 : line;
    }
    return 0;
}

uint32_t nb_python_line(unsigned minor, struct nb_cursor *table, uint32_t first_line,
                        uint32_t offset)
{
    return (minor == 9    ? line_in_3_9
            : minor == 10 ? line_in_3_10
                          : line_in_3_11)(table, first_line, offset);
}
