#include "elf/unlisted_tables.h"

#include "elf/gopclntab.h"

/* The most bytes that one search reads: any user can supply a file, and it stalls sampling. */
#define SEARCH_LIMIT (64 * NB_MIB)

/* The places of fields in Go's struct moduledata, in words. They have been the same since 1.16. */
enum {
    MODULE_TABLE,
    MODULE_NAMES,
    MODULE_TEXT = 22,
};

/* A search for places, aligned to four bytes, that start with one of two values. */
struct search {
    struct nb_elf_headers *headers;
    const struct nb_elf *elf;
    uint32_t values[2], masks[2];
    bool (*is_done)(struct search *search, struct nb_elf_span rest); /* from the place on */
    size_t bytes_read;
    union {
        struct nb_elf *tables;
        uint64_t text;
    } result;
};

static bool search_span(struct search *search, struct nb_elf_span span)
{
    uint32_t words[NB_KIB];
    size_t count = 1;
    for (uint32_t at = -span.offset % 4;
         at < span.size && count > 0 && search->bytes_read < SEARCH_LIMIT;
         at += (uint32_t)(4 * count)) {
        count = nb_elf_read_at(search->elf, span.offset + at, words,
                               NB_MIN(span.size - at, sizeof(words))) /
                4;
        search->bytes_read += sizeof(words);
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t skipped = at + 4 * i;
            if (((words[i] & search->masks[0]) == search->values[0] ||
                 (words[i] & search->masks[1]) == search->values[1]) &&
                search->is_done(search,
                                (struct nb_elf_span){span.address + skipped, span.offset + skipped,
                                                     span.size - skipped}))
                return true;
        }
    }
    return false;
}

/* Searches the last segment first, since data follows code. */
static void search_segments(struct search *search)
{
    struct nb_elf_segment segment;
    for (uint32_t left = search->headers->file.e_phnum; left > 0; left--) {
        if (nb_elf_segment(search->headers, left - 1, &segment) && segment.type == PT_LOAD &&
            search_span(search, segment.span))
            return;
    }
}

/* ---- Tables ---- */

/* The first record of .eh_frame is a CIE. Its length and an id of 0 come before `rest`, and an FDE
 * that points back to it comes after it. */
static struct nb_elf_span eh_frame_around(struct nb_elf_headers *headers, struct nb_elf_span rest)
{
    const struct nb_elf_span whole = {rest.address - 8, rest.offset - 8, rest.size + 8};
    struct nb_cursor *cursor = nb_elf_headers_seek(headers, whole);
    const uint64_t length = nb_cursor_le(cursor, 8);
    nb_cursor_skip(cursor, length);
    return length < 64 && nb_cursor_le(cursor, 4) == length + 8 ? whole : (struct nb_elf_span){0};
}

/* Go's table starts with a function whose record is inside the table. */
static bool is_go_table(struct nb_elf_headers *headers, struct nb_elf_span rest)
{
    struct nb_go_table table;
    return nb_gopclntab_open(&table, nb_elf_headers_seek(headers, rest), 0) &&
           table.word_size == (headers->is_64 ? 8 : 4) && table.count > 0 &&
           table.names - rest.offset <= 128 && table.names < table.values &&
           table.values < table.functions && table.functions - rest.offset < rest.size;
}

static bool note_table(struct search *search, struct nb_elf_span rest)
{
    struct nb_elf *elf = search->result.tables;
    if (elf->gopclntab.size == 0 && is_go_table(search->headers, rest))
        elf->gopclntab = rest;
    else if (elf->eh_frame.size == 0 && rest.offset >= 8)
        elf->eh_frame = eh_frame_around(search->headers, rest);
    return elf->gopclntab.size > 0 && elf->eh_frame.size > 0;
}

void nb_elf_search_for_tables(struct nb_elf_headers *headers, struct nb_elf *elf)
{
    const uint32_t cie_start = 1 | 'z' << 8 | 'R' << 16; /* a version, and its augmentation */
    search_segments(&(struct search){headers,
                                     elf,
                                     {cie_start, NB_GO_MAGIC_BITS},
                                     {UINT32_MAX, NB_GO_MAGIC_BITS},
                                     note_table,
                                     .result.tables = elf});
}

/* ---- The start of Go's code ---- */

/* In a position-independent file, the module's pointers may be only in the relocations. Each is a
 * target, a type and a value; `rest` starts at the value of the module's first. */
static uint64_t text_in_relocations(struct nb_elf_headers *headers, struct nb_elf_span rest)
{
    struct nb_cursor *cursor = nb_elf_headers_seek(headers, rest);
    cursor->offset -= offsetof(Elf64_Rela, r_addend);
    const uint64_t module = nb_cursor_le(cursor, 8);
    nb_cursor_skip(cursor, 16);
    for (int left = MODULE_TEXT; left > 0; left--) {
        Elf64_Rela relocation;
        nb_cursor_read(cursor, &relocation, sizeof(relocation));
        if (relocation.r_offset == module + 8 * (uint64_t)MODULE_TEXT)
            return (uint64_t)relocation.r_addend;
    }
    return 0;
}

/* `rest` starts with the address of Go's table, as the module does. */
static bool note_text(struct search *search, struct nb_elf_span rest)
{
    const size_t word = search->headers->is_64 ? 8 : 4;
    uint64_t module[MODULE_TEXT + 1];
    struct nb_cursor *cursor = nb_elf_headers_seek(search->headers, rest);
    for (size_t i = 0; i < NB_COUNT(module); i++)
        module[i] = nb_cursor_le(cursor, word);
    const uint64_t text = module[MODULE_NAMES] - module[MODULE_TABLE] <= 128 ? module[MODULE_TEXT]
                          : word == 8 ? text_in_relocations(search->headers, rest)
                                      : 0;
    search->result.text = nb_elf_segment_at(search->elf, text) ? text : 0;
    return search->result.text != 0;
}

/* Go's code need not start where .text does: another linker puts the C library's start-up code
 * first. Only Go's struct moduledata says where, from Go 1.26 on. */
uint64_t nb_elf_find_go_text(struct nb_elf_headers *headers, const struct nb_elf *elf)
{
    const uint32_t table = (uint32_t)elf->gopclntab.address;
    struct search search = {
        headers, elf, {table, table}, {UINT32_MAX, UINT32_MAX}, note_text, .result.text = 0};
    search_segments(&search);
    return search.result.text;
}
