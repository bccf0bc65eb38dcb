#include "elf/describe.h"

#include "base/text.h"
#include "elf/gopclntab.h"
#include "elf/unlisted_tables.h"

#define EH_PCREL_SDATA4 0x1b /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */

static struct nb_elf_symbols symbols(struct nb_elf_span table, struct nb_elf_span names)
{
    return (struct nb_elf_symbols){table.offset, table.size, names.offset, names.size};
}

static size_t symbol_size(const struct nb_elf_headers *headers)
{
    return headers->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static void read_segments(struct nb_elf_headers *headers, struct nb_elf *elf)
{
    size_t code_count = 0;
    struct nb_elf_segment segment;
    for (uint32_t i = 0; nb_elf_segment(headers, i, &segment); i++) {
        if (segment.type == PT_GNU_EH_FRAME)
            elf->eh_frame_hdr = segment.span;
        else if (segment.type == PT_ARM_EXIDX && elf->machine == EM_ARM)
            elf->exidx = segment.span;
        else if (segment.type == PT_LOAD && (segment.flags & PF_X) && segment.span.size > 0 &&
                 code_count < NB_ELF_CODE_SEGMENTS)
            elf->code[code_count++] = segment.span;
    }
}

/* ---- By the section headers ---- */

static struct nb_elf_span plain_span(const struct nb_elf_section *section)
{
    return section->flags & SHF_COMPRESSED ? (struct nb_elf_span){0} : section->span;
}

static struct nb_elf_symbols symbol_section(struct nb_elf_headers *headers,
                                            const struct nb_elf_section *table)
{
    struct nb_elf_section names;
    if (table->entry_size != symbol_size(headers) ||
        !nb_elf_section(headers, table->link, &names) || names.type != SHT_STRTAB)
        return (struct nb_elf_symbols){0};
    return symbols(plain_span(table), plain_span(&names));
}

/* Linkers put .plt, .plt.got, .plt.sec and .iplt next to each other. */
static void add_stubs(struct nb_elf *elf, struct nb_elf_span stubs)
{
    if (elf->plt_size == 0)
        elf->plt_offset = stubs.offset;
    if (stubs.offset - (elf->plt_offset + elf->plt_size) < 64)
        elf->plt_size = stubs.offset + stubs.size - elf->plt_offset;
}

static void note_section(struct nb_elf_headers *headers, const struct nb_elf_section *section,
                         struct nb_elf *elf)
{
    const char *name = section->name;
    if (section->type == SHT_SYMTAB)
        elf->symtab = symbol_section(headers, section);
    else if (section->type == SHT_DYNSYM)
        elf->dynsym = symbol_section(headers, section);
    else if (section->type == SHT_GNU_HASH)
        elf->gnu_hash_offset = plain_span(section).offset;
    else if (strcmp(name, ".eh_frame") == 0)
        elf->eh_frame = plain_span(section);
    else if (strcmp(name, ".debug_frame") == 0 && section->flags & SHF_COMPRESSED)
        elf->has_compressed_debug_frame = true;
    else if (strcmp(name, ".debug_frame") == 0)
        elf->debug_frame = section->span;
    else if (nb_text_ends_with(name, ".gopclntab"))
        elf->gopclntab = plain_span(section);
    else if (strcmp(name, ".gnu_debuglink") == 0)
        elf->debuglink_offset = plain_span(section).offset;
    else if (strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0)
        add_stubs(elf, section->span);
    elf->has_mini_debug_info |= strcmp(name, ".gnu_debugdata") == 0;
    elf->has_python_section |= strcmp(name, ".PyRuntime") == 0;
    elf->has_sections |= section->flags & SHF_EXECINSTR ? true : false;
}

/* Returns whether the sections are those of a Go program. */
static bool read_sections(struct nb_elf_headers *headers, struct nb_elf *elf)
{
    bool is_go = false;
    struct nb_elf_section section;
    for (uint32_t i = 0; nb_elf_section(headers, i, &section); i++) {
        note_section(headers, &section, elf);
        is_go |= strcmp(section.name, ".go.buildinfo") == 0 && section.span.size > 0;
    }
    return is_go;
}

/* ---- By the program headers ---- */

static struct nb_elf_span eh_frame_from_hdr(struct nb_elf_headers *headers, struct nb_elf_span hdr)
{
    struct nb_cursor *cursor = nb_elf_headers_seek(headers, hdr);
    bool usual = nb_cursor_be(cursor, 2) == (1 << 8 | EH_PCREL_SDATA4); /* version, encoding */
    nb_cursor_skip(cursor, 2);
    uint64_t address = hdr.address + 4 + (uint64_t)nb_cursor_signed_le(cursor, 4);
    return nb_elf_rest_of_segment(headers, usual && !cursor->failed ? address : 0);
}

static struct nb_elf_span dynamic_table(struct nb_elf_headers *headers, uint64_t tag)
{
    return nb_elf_rest_of_segment(headers, nb_elf_dynamic_value(headers, tag));
}

/* The GNU hash table does not state the number of symbols: the end of its last chain gives it. */
static uint64_t count_by_gnu_hash(struct nb_elf_headers *headers, struct nb_elf_span table)
{
    struct nb_cursor *cursor = nb_elf_headers_seek(headers, table);
    uint64_t bucket_count = nb_cursor_le(cursor, 4);
    uint64_t first_hashed = nb_cursor_le(cursor, 4);
    uint64_t bloom_words = nb_cursor_le(cursor, 4);
    nb_cursor_skip(cursor, 4 + bloom_words * (headers->is_64 ? 8 : 4));

    uint64_t last = 0;
    for (uint64_t i = 0; i < bucket_count && !cursor->failed; i++) {
        uint64_t chain = nb_cursor_le(cursor, 4);
        last = NB_MAX(last, chain);
    }
    if (last < first_hashed)
        return 0;
    nb_cursor_skip(cursor, (last - first_hashed) * 4);
    while (!(nb_cursor_le(cursor, 4) & 1) && !cursor->failed)
        last++;
    return cursor->failed ? 0 : last + 1;
}

static uint64_t count_dynamic_symbols(struct nb_elf_headers *headers, struct nb_elf *elf)
{
    const struct nb_elf_span gnu_hash = dynamic_table(headers, DT_GNU_HASH);
    elf->gnu_hash_offset = gnu_hash.offset;
    if (gnu_hash.size > 0)
        return count_by_gnu_hash(headers, gnu_hash);
    struct nb_cursor *cursor = nb_elf_headers_seek(headers, dynamic_table(headers, DT_HASH));
    nb_cursor_skip(cursor, 4);
    return nb_cursor_le(cursor, 4);
}

static struct nb_elf_symbols dynamic_symbols(struct nb_elf_headers *headers, struct nb_elf *elf)
{
    struct nb_elf_span table = dynamic_table(headers, DT_SYMTAB);
    struct nb_elf_span names = dynamic_table(headers, DT_STRTAB);
    uint64_t names_size = nb_elf_dynamic_value(headers, DT_STRSZ);
    uint64_t table_size = count_dynamic_symbols(headers, elf) * symbol_size(headers);
    table.size = (uint32_t)NB_MIN(table.size, table_size);
    names.size = (uint32_t)NB_MIN(names.size, names_size);
    return symbols(table, names);
}

/* ---- The whole file ---- */

static uint64_t go_text(struct nb_elf_headers *headers, const struct nb_elf *elf)
{
    struct nb_go_table table;
    if (!nb_gopclntab_open(&table, nb_elf_headers_seek(headers, elf->gopclntab), 0))
        return 0;
    return nb_gopclntab_is_placed(&table) ? table.origin : nb_elf_find_go_text(headers, elf);
}

static bool read_file(struct nb_elf *elf)
{
    struct nb_elf_headers headers;
    if (!nb_elf_headers_open(&headers, elf))
        return false;
    elf->machine = headers.file.e_machine;
    elf->is_64 = headers.is_64;
    elf->entry = headers.file.e_entry;
    read_segments(&headers, elf);
    const bool is_go = read_sections(&headers, elf);
    if (elf->code[0].size == 0)
        return false;

    if (elf->eh_frame.size == 0)
        elf->eh_frame = eh_frame_from_hdr(&headers, elf->eh_frame_hdr);
    if (elf->dynsym.size == 0)
        elf->dynsym = dynamic_symbols(&headers, elf);
    if (!elf->has_sections || (is_go && elf->gopclntab.size == 0))
        nb_elf_search_for_tables(&headers, elf);
    elf->gopclntab.address = go_text(&headers, elf);
    return true;
}

bool nb_elf_read(int fd, struct nb_elf *elf)
{
    *elf = (struct nb_elf){.fd = fd};
    return read_file(elf);
}

static bool read_symbols(struct nb_elf *elf)
{
    if (!read_file(elf)) /* a debug-only file's segments point at unrelated bytes */
        elf->dynsym.size = 0;
    return elf->symtab.size > 0;
}

bool nb_elf_read_symbols(int fd, struct nb_elf *elf)
{
    *elf = (struct nb_elf){.fd = fd};
    return read_symbols(elf);
}

bool nb_elf_read_symbols_from(const struct nb_source *source, struct nb_elf *elf)
{
    *elf = (struct nb_elf){.fd = -1, .source = source};
    return read_symbols(elf);
}
