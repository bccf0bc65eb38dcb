#include "addresses.h"

#include "base/option_values.h"
#include "base/text.h"
#include "elf_object.h"
#include "list.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A line has code in each function that it was compiled or inlined into. */
struct start {
    Dwarf_Off function; /* of the function's DIE, or of the inlined call's */
    Dwarf_Addr address; /* the lowest, as a debugger takes for a breakpoint */
};

struct search {
    const char *source;
    uint64_t line;
    NB_LIST(struct start) starts;
    bool is_scattered; /* in some function, other lines' code lies between parts of this line's */
};

/* "main.c" and "src/main.c" both match "/build/src/main.c", and "ain.c" does not. */
static bool is_wanted_row(const struct search *search, Dwarf_Line *row)
{
    int number;
    bool is_statement;
    bool is_end;
    const char *path = dwarf_linesrc(row, NULL, NULL);
    const size_t rest = path ? strlen(path) - strlen(search->source) : SIZE_MAX;
    return path && rest <= strlen(path) && strcmp(path + rest, search->source) == 0 &&
           (rest == 0 || path[rest - 1] == '/') && dwarf_lineno(row, &number) == 0 &&
           (uint64_t)number == search->line && dwarf_linebeginstatement(row, &is_statement) == 0 &&
           is_statement && dwarf_lineendsequence(row, &is_end) == 0 && !is_end;
}

/* Returns 0 if the address is in no function. */
static Dwarf_Off function_at(Dwarf_Die *unit, Dwarf_Addr address)
{
    Dwarf_Die *scopes = NULL;
    Dwarf_Off function = 0;
    for (int i = 0, count = dwarf_getscopes(unit, address, &scopes); i < count && !function; i++) {
        const int tag = dwarf_tag(&scopes[i]);
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)
            function = dwarf_dieoffset(&scopes[i]);
    }
    free(scopes);
    return function;
}

static void add_start(struct search *search, struct start start, bool follows_same_line)
{
    for (size_t i = 0; i < search->starts.count; i++) {
        struct start *known = &search->starts.items[i];
        if (known->function == start.function) {
            known->address = NB_MIN(known->address, start.address);
            search->is_scattered |= !follows_same_line;
            return;
        }
    }
    NB_APPEND(search->starts) = start;
}

static void search_unit(struct search *search, Dwarf_Die *unit)
{
    Dwarf_Lines *rows;
    size_t count;
    int previous_line = 0;
    if (dwarf_getsrclines(unit, &rows, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr address;
        if (is_wanted_row(search, row) && dwarf_lineaddr(row, &address) == 0)
            add_start(search, (struct start){function_at(unit, address), address},
                      (uint64_t)previous_line == search->line);
        dwarf_lineno(row, &previous_line);
    }
}

int nb_addresses_command(const char *source, const char *line)
{
    struct search search = {.source = source + (strncmp(source, "./", 2) == 0 ? 2 : 0)};
    struct nb_object object;
    struct nb_error error;
    if (!nb_value_number(line, 1, INT32_MAX, &search.line, &error) ||
        !nb_object_init(&object, "/proc/self/fd/0", &error)) {
        nb_log("%s", error.message);
        return EXIT_FAILURE;
    }
    Dwarf *dwarf = dwarf_begin_elf(object.elf, DWARF_C_READ, NULL);
    Dwarf_Die die;
    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        search_unit(&search, &die);
    for (size_t i = 0; i < search.starts.count; i++)
        printf("%" PRIx64 "\n",
               (uint64_t)search.starts.items[i].address & nb_address_mask(&object.header));
    if (search.is_scattered)
        nb_log("line %" PRIu64 " has code in several places of a function, as in a loop that was "
               "unrolled; only the first place counts",
               search.line);
    free(search.starts.items);
    dwarf_end(dwarf);
    nb_object_deinit(&object);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
