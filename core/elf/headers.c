#include "elf/headers.h"

/* The most sections that are read: any user can supply a file, and reading it stalls sampling. */
#define SECTION_LIMIT (1U << 17)

static struct nb_elf_span span(uint64_t address, uint64_t offset, uint64_t size)
{
    if (offset > UINT32_MAX || size > UINT32_MAX - offset)
        return (struct nb_elf_span){0};
    return (struct nb_elf_span){address, (uint32_t)offset, (uint32_t)size};
}

struct nb_cursor *nb_elf_headers_seek(struct nb_elf_headers *headers, struct nb_elf_span part)
{
    headers->tables.offset = part.offset;
    headers->tables.end = (uint64_t)part.offset + part.size;
    headers->tables.failed = false;
    return &headers->tables;
}

static struct nb_cursor *seek(struct nb_elf_headers *headers, uint64_t offset)
{
    return nb_elf_headers_seek(headers, span(0, offset, UINT32_MAX - offset));
}

static uint32_t u32(struct nb_elf_headers *headers)
{
    return (uint32_t)nb_cursor_le(&headers->tables, 4);
}

static uint64_t word(struct nb_elf_headers *headers)
{
    return nb_cursor_le(&headers->tables, headers->is_64 ? 8 : 4);
}

/* Both classes have the same fields in the same order; only the word size differs. */
static bool read_section(struct nb_elf_headers *headers, uint32_t index, Elf64_Shdr *raw)
{
    const uint64_t size = headers->is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    const struct nb_cursor *cursor = seek(headers, headers->file.e_shoff + index * size);
    raw->sh_name = u32(headers);
    raw->sh_type = u32(headers);
    raw->sh_flags = word(headers);
    raw->sh_addr = word(headers);
    raw->sh_offset = word(headers);
    raw->sh_size = word(headers);
    raw->sh_link = u32(headers);
    raw->sh_info = u32(headers);
    raw->sh_addralign = word(headers);
    raw->sh_entsize = word(headers);
    return headers->file.e_shoff != 0 && !cursor->failed;
}

/* A count or an index that does not fit in the file's header is in the first section's header. */
static void find_sections(struct nb_elf_headers *headers)
{
    const Elf64_Ehdr *file = &headers->file;
    Elf64_Shdr raw;
    if (!read_section(headers, 0, &raw))
        return;
    headers->section_count =
        (uint32_t)NB_MIN(file->e_shnum ? file->e_shnum : raw.sh_size, SECTION_LIMIT);
    if (read_section(headers, file->e_shstrndx == SHN_XINDEX ? raw.sh_link : file->e_shstrndx,
                     &raw))
        headers->names_offset = raw.sh_offset;
}

bool nb_elf_headers_open(struct nb_elf_headers *headers, const struct nb_elf *elf)
{
    Elf64_Ehdr *file = &headers->file;
    memset(headers, 0, offsetof(struct nb_elf_headers, tables));
    headers->tables = nb_cursor_open(nb_elf_source(elf), 0, UINT32_MAX, headers->tables_buffer,
                                     sizeof(headers->tables_buffer));
    headers->names = nb_cursor_open(nb_elf_source(elf), 0, UINT32_MAX, headers->names_buffer,
                                    sizeof(headers->names_buffer));
    nb_cursor_read(&headers->tables, file, offsetof(Elf64_Ehdr, e_entry));
    headers->is_64 = file->e_ident[EI_CLASS] == ELFCLASS64;
    file->e_entry = word(headers);
    file->e_phoff = word(headers);
    file->e_shoff = word(headers);
    nb_cursor_read(&headers->tables, (uint8_t *)file + offsetof(Elf64_Ehdr, e_flags),
                   sizeof(*file) - offsetof(Elf64_Ehdr, e_flags));
    if (headers->tables.failed || memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
        file->e_ident[EI_DATA] != ELFDATA2LSB ||
        !(headers->is_64 || file->e_ident[EI_CLASS] == ELFCLASS32))
        return false;
    find_sections(headers);
    return true;
}

bool nb_elf_segment(struct nb_elf_headers *headers, uint32_t index, struct nb_elf_segment *segment)
{
    const uint64_t size = headers->is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
    if (index >= headers->file.e_phnum)
        return false;
    const struct nb_cursor *cursor = seek(headers, headers->file.e_phoff + index * size);
    segment->type = u32(headers);
    segment->flags = headers->is_64 ? u32(headers) : 0;
    const uint64_t offset = word(headers);
    const uint64_t address = word(headers);
    word(headers); /* the physical address */
    segment->span = span(address, offset, word(headers));
    word(headers); /* the size in memory */
    segment->flags |= headers->is_64 ? 0 : u32(headers);
    return !cursor->failed;
}

bool nb_elf_section(struct nb_elf_headers *headers, uint32_t index, struct nb_elf_section *section)
{
    Elf64_Shdr raw;
    if (index >= headers->section_count || !read_section(headers, index, &raw))
        return false;
    *section = (struct nb_elf_section){
        raw.sh_type, raw.sh_link, raw.sh_flags, raw.sh_entsize,
        .span = span(raw.sh_addr, raw.sh_offset, raw.sh_type == SHT_NOBITS ? 0 : raw.sh_size)};
    headers->names.offset = headers->names_offset + raw.sh_name;
    headers->names.failed = headers->names_offset == 0;
    for (char *at = section->name; at + 1 < section->name + sizeof(section->name) &&
                                   (*at = (char)nb_cursor_u8(&headers->names)) != '\0';)
        at++;
    return true;
}

struct nb_elf_span nb_elf_rest_of_segment(struct nb_elf_headers *headers, uint64_t address)
{
    struct nb_elf_segment segment;
    for (uint32_t i = 0; address != 0 && nb_elf_segment(headers, i, &segment); i++) {
        const uint64_t inside = address - segment.span.address;
        if (segment.type == PT_LOAD && inside < segment.span.size)
            return span(address, segment.span.offset + inside, segment.span.size - inside);
    }
    return (struct nb_elf_span){0};
}

uint64_t nb_elf_dynamic_value(struct nb_elf_headers *headers, uint64_t tag)
{
    struct nb_elf_segment segment = {0};
    for (uint32_t i = 0; segment.type != PT_DYNAMIC; i++) {
        if (!nb_elf_segment(headers, i, &segment))
            return 0;
    }
    nb_elf_headers_seek(headers, segment.span);
    for (uint64_t found; (found = word(headers)) != DT_NULL;) {
        const uint64_t value = word(headers);
        if (found == tag)
            return value;
    }
    return 0;
}

struct nb_elf_span nb_elf_find_section(const struct nb_elf *elf, const char *name)
{
    struct nb_elf_headers headers;
    struct nb_elf_section section;
    const bool is_open = nb_elf_headers_open(&headers, elf);
    for (uint32_t i = 0; is_open && nb_elf_section(&headers, i, &section); i++) {
        if (strcmp(section.name, name) == 0)
            return section.span;
    }
    return (struct nb_elf_span){0};
}

uint64_t nb_elf_rest_of_section(const struct nb_elf *elf, uint64_t address)
{
    struct nb_elf_headers headers;
    Elf64_Shdr raw; /* with its size even in a debug file, which has none of the code */
    const bool is_open = nb_elf_headers_open(&headers, elf);
    for (uint32_t i = 0; is_open && i < headers.section_count && read_section(&headers, i, &raw);
         i++) {
        if ((raw.sh_flags & SHF_EXECINSTR) && address - raw.sh_addr < raw.sh_size)
            return raw.sh_size - (address - raw.sh_addr);
    }
    return UINT64_MAX;
}
