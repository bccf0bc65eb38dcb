#include "symbolize/kallsyms.h"

#include "base/text.h"
#include "os/file.h"

#include <string.h>

/* kallsyms gives no sizes. No function has this many bytes, so what lies beyond is unlisted. */
#define LARGEST_FUNCTION (64 * NB_KIB)

static size_t first_at_or_after(const struct nb_kernel_query *queries, size_t count,
                                uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (queries[middle].address < address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

static bool is_function(char type, const char *name)
{
    return strchr("tTwW", type) && strcmp(name, "_etext") != 0 && strcmp(name, "_einittext") != 0;
}

/* Parses a line such as "ffffffffc0a01000 t name\t[module]". Only the first query at or after the
 * symbol gets the name; nb_kallsyms_find later copies it to the following queries. */
static void match_line(char *line, struct nb_kernel_query *queries, size_t count)
{
    const char *at = line;
    uint64_t start;
    if (!nb_text_number(&at, 16, &start) || start == 0 || strnlen(at, 4) < 4)
        return;
    if (at[3] == '$' || strncmp(at + 3, ".L", 2) == 0) /* labels, in modules for ARM and RISC-V */
        return;
    size_t first = first_at_or_after(queries, count, start);
    if (first == count || queries[first].start >= start)
        return;

    char *tab = strchr(line, '\t');
    if (tab)
        *tab = '\0';
    struct nb_kernel_query *query = &queries[first];
    query->start = start;
    query->in_module = tab != NULL;
    const char *name = is_function(at[1], at + 3) ? at + 3 : "";
    nb_text_clean_name(name, strlen(name), query->name, sizeof(query->name));
}

void nb_kallsyms_find(const char *path, struct nb_kernel_query *queries, size_t count)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "%s", path))
        return;
    for (char *line; (line = nb_lines_next(&lines));)
        match_line(line, queries, count);
    nb_lines_close(&lines);

    for (size_t i = 0; i < count; i++) {
        struct nb_kernel_query *query = &queries[i];
        if (query->start == 0 && i > 0) {
            query->start = query[-1].start;
            query->in_module = query[-1].in_module;
            memcpy(query->name, query[-1].name, sizeof(query->name));
        }
        if (query->address - query->start >= LARGEST_FUNCTION)
            query->name[0] = '\0';
    }
}

bool nb_kallsyms_shows_addresses(const char *path)
{
    struct nb_lines lines;
    uint64_t address = 0;
    if (!nb_lines_open(&lines, "%s", path))
        return false;
    const char *line = nb_lines_next(&lines);
    while (line && !(nb_text_number(&line, 16, &address) && strncmp(line, " T ", 3) == 0))
        line = nb_lines_next(&lines);
    nb_lines_close(&lines);
    return address != 0;
}
