/* Reads what line_tables.py prints, and prints it again with the lines that nanobee decodes. */
#include "python/line_table.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    static char line[1 << 20];
    static uint8_t table[1 << 16];
    while (fgets(line, sizeof(line), stdin)) {
        char *rest = line;
        const unsigned minor = (unsigned)strtoul(strsep(&rest, " "), NULL, 10);
        const uint32_t first_line = (uint32_t)strtoul(strsep(&rest, " "), NULL, 10);
        const char *hex = strsep(&rest, " ");
        size_t size = 0;
        for (const char *at = hex + 1; at[0] && size < sizeof(table); at += 2)
            table[size++] = (uint8_t)strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
        printf("%u %u %s", minor, first_line, hex);
        for (uint32_t offset = 0; strsep(&rest, " "); offset += 2) {
            struct nb_cursor cursor = nb_cursor_over(table, size);
            printf(" %u", nb_python_line(minor, &cursor, first_line, offset));
        }
        printf("\n");
    }
    return 0;
}
