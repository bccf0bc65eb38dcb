#include "dwarf.h"

#include "list.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <search.h>

#define NESTING_LIMIT 512 /* levels of DIEs; it bounds the recursion */

/* One address range of a function or of an inlined call. */
struct piece {
    uint64_t start, end;
    uint32_t depth;
    Dwarf_Die die;
};

struct row {
    uint64_t address;
    const char *file;
    uint32_t line; /* 0 from the end of a sequence on */
};

struct reader {
    const struct nb_object *object;
    void (*visit)(void *context, const struct nb_range *range);
    void *context;
    void *seen; /* a tsearch tree of the functions so far, since linkers fold identical ones */

    /* The line table of the current compilation unit. */
    Dwarf_Files *files;
    NB_LIST(struct row) rows;
    /* The ranges and lines of the current function. */
    NB_LIST(struct piece) pieces;
    NB_LIST(struct nb_line) lines;
};

/* ---- Lines ---- */

static void read_rows(struct reader *reader, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    reader->rows.count = 0;
    if (dwarf_getsrcfiles(unit, &reader->files, NULL) != 0)
        reader->files = NULL;
    if (dwarf_getsrclines(unit, &lines, &count) != 0)
        return;

    /* libdw sorts the rows by address. Of several rows at one address, the last holds. */
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        Dwarf_Addr address = 0;
        int number = 0;
        bool ends = false;
        dwarf_lineaddr(line, &address);
        dwarf_lineno(line, &number);
        dwarf_lineendsequence(line, &ends);
        if (reader->rows.count > 0 && reader->rows.items[reader->rows.count - 1].address == address)
            reader->rows.count--;
        NB_APPEND(reader->rows) =
            (struct row){address, dwarf_linesrc(line, NULL, NULL), ends ? 0 : (uint32_t)number};
    }
}

/* Returns the index of the row in force at `address`, or 0 if the address is before all rows. */
static size_t row_at(const struct reader *reader, uint64_t address)
{
    size_t low = 0;
    for (size_t high = reader->rows.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(reader->rows.items[middle].address <= address ? &low : &high) = middle;
    }
    return low;
}

static void add_lines(struct reader *reader, struct nb_range *range, uint64_t start, uint64_t end)
{
    for (size_t i = row_at(reader, start); start < end && i < reader->rows.count; i++) {
        const struct row *row = &reader->rows.items[i];
        if (row->address >= end)
            break;
        if (!range->file && row->line != 0)
            range->file = row->file;
        size_t count = reader->lines.count;
        if (count == 0 || reader->lines.items[count - 1].number != row->line)
            NB_APPEND(reader->lines) =
                (struct nb_line){(uint32_t)(NB_MAX(row->address, start) - range->start), row->line};
    }
}

/* ---- One function ---- */

static const char *name_of(Dwarf_Die *die)
{
    static const unsigned kinds[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < NB_COUNT(kinds); i++) {
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, kinds[i], &attribute));
        if (name)
            return name;
    }
    return NULL;
}

static void describe_call(const struct reader *reader, Dwarf_Die *die, struct nb_range *range)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    if (dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &number) == 0)
        range->call_line = (uint32_t)number;
    if (dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &number) == 0)
        range->call_file = dwarf_filesrc(reader->files, number, NULL, NULL);
}

/* Returns the first index past the pieces nested in piece `index`, which are sorted after it. */
static size_t end_of_inner(const struct reader *reader, size_t index)
{
    const struct piece *pieces = reader->pieces.items;
    size_t next = index + 1;
    while (next < reader->pieces.count && pieces[next].depth > pieces[index].depth &&
           pieces[next].start < pieces[index].end)
        next++;
    return next;
}

static void report_piece(struct reader *reader, size_t index)
{
    struct piece *piece = &reader->pieces.items[index];
    struct nb_range range = {piece->start, piece->end - piece->start, piece->depth,
                             .function = name_of(&piece->die)};
    describe_call(reader, &piece->die, &range);

    uint64_t from = piece->start;
    reader->lines.count = 0;
    for (size_t i = index + 1, end = end_of_inner(reader, index); i < end; i++) {
        const struct piece *inner = &reader->pieces.items[i];
        add_lines(reader, &range, from, inner->start);
        from = NB_MAX(from, inner->end);
    }
    add_lines(reader, &range, from, piece->end);
    range.lines = reader->lines.items;
    range.line_count = reader->lines.count;
    reader->visit(reader->context, &range);
}

static int by_overlap(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

/* Adds a function's range to `seen`. False if it overlaps an earlier function, or is not in code: a
 * function that the linker has discarded is left at 0 or at another address outside the code. */
static bool add_if_new(struct reader *reader, const struct piece *piece)
{
    GElf_Phdr segment;
    bool is_code = false;
    for (int i = 0; !is_code && gelf_getphdr(reader->object->elf, i, &segment); i++)
        is_code = segment.p_type == PT_LOAD && (segment.p_flags & PF_X) && piece->start > 1 &&
                  piece->start - segment.p_vaddr < segment.p_memsz;
    if (!is_code || tfind(piece, &reader->seen, by_overlap))
        return false;
    struct piece *copy = nb_check_alloc(malloc(sizeof(*copy)));
    *copy = *piece;
    return nb_check_alloc(tsearch(copy, &reader->seen, by_overlap));
}

static int by_start_then_depth(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return a->start != b->start ? NB_COMPARE(a->start, b->start) : NB_COMPARE(a->depth, b->depth);
}

static void report_function(struct reader *reader)
{
    NB_SORT(reader->pieces, by_start_then_depth);
    for (size_t i = 0, end; i < reader->pieces.count; i = end) {
        end = end_of_inner(reader, i);
        if (reader->pieces.items[i].depth > 0 || !add_if_new(reader, &reader->pieces.items[i]))
            continue;
        for (size_t inside = i; inside < end; inside++)
            report_piece(reader, inside);
    }
}

/* ---- The tree of DIEs ---- */

static void add_pieces(struct reader *reader, Dwarf_Die *die, uint32_t depth)
{
    uint64_t mask = nb_address_mask(&reader->object->header);
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        if (start < end && end - start <= UINT32_MAX)
            NB_APPEND(reader->pieces) = (struct piece){start & mask, end & mask, depth, *die};
    }
}

/* NOLINTBEGIN(misc-no-recursion): to NESTING_LIMIT */

static void add_inlined(struct reader *reader, Dwarf_Die *parent, uint32_t depth, unsigned nesting)
{
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0 && nesting < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        bool is_call = dwarf_tag(&die) == DW_TAG_inlined_subroutine;
        if (is_call)
            add_pieces(reader, &die, depth + 1);
        if (dwarf_tag(&die) != DW_TAG_subprogram)
            add_inlined(reader, &die, depth + is_call, nesting + 1);
    }
}

static void find_functions(struct reader *reader, Dwarf_Die *parent, unsigned nesting)
{
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0 && nesting < NESTING_LIMIT;
         end = dwarf_siblingof(&die, &die)) {
        reader->pieces.count = 0;
        if (dwarf_tag(&die) == DW_TAG_subprogram)
            add_pieces(reader, &die, 0);
        if (reader->pieces.count > 0) {
            add_inlined(reader, &die, 0, 0);
            report_function(reader);
        }
        find_functions(reader, &die, nesting + 1);
    }
}

/* NOLINTEND(misc-no-recursion) */

bool nb_dwarf_each(const struct nb_object *object,
                   void (*visit)(void *context, const struct nb_range *range), void *context)
{
    struct reader reader = {object, visit, .context = context};
    Dwarf *dwarf = dwarf_begin_elf(object->elf, DWARF_C_READ, NULL);
    Dwarf_Die die;
    uint8_t type;
    int end = 0;
    for (Dwarf_CU *unit = NULL;
         dwarf && (end = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &die, NULL)) == 0;) {
        if (type != DW_UT_compile)
            continue;
        read_rows(&reader, &die);
        find_functions(&reader, &die, 0);
    }
    dwarf_end(dwarf);
    tdestroy(reader.seen, free);
    free(reader.rows.items);
    free(reader.pieces.items);
    free(reader.lines.items);
    return end >= 0;
}
