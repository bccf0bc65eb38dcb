#include "elf/elf.h"

#include "base/text.h"
#include "os/file.h"

#include <gelf.h>
#include <string.h>

#define EH_PCREL_SDATA4 0x1b /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */

struct reader {
    Elf *handle;
    struct nb_elf *elf;
    size_t segment_count;
    uint8_t buffer[512];
};

union head {
    Elf32_Ehdr elf32;
    Elf64_Ehdr elf64;
    char bytes[2 * NB_KIB]; /* room for the program headers, which come next */
};

static struct nb_elf_span span(uint64_t address, uint64_t offset, uint64_t size)
{
    if (offset > UINT32_MAX || size > UINT32_MAX - offset)
        return (struct nb_elf_span){0};
    return (struct nb_elf_span){address, (uint32_t)offset, (uint32_t)size};
}

static struct nb_elf_symbols symbols(struct nb_elf_span table, struct nb_elf_span names)
{
    return (struct nb_elf_symbols){table.offset, table.size, names.offset, names.size};
}

static struct nb_cursor open_span(struct reader *reader, struct nb_elf_span part)
{
    return nb_cursor_open(nb_elf_source(reader->elf), part.offset, part.offset + part.size,
                          reader->buffer, sizeof(reader->buffer));
}

/* Notes the code and unwind segments in the nb_elf, and returns the dynamic segment. */
static struct nb_elf_span read_segments(struct reader *reader)
{
    struct nb_elf_span dynamic = {0};
    size_t code_count = 0;
    GElf_Phdr header;
    for (size_t i = 0; i < reader->segment_count; i++) {
        if (!gelf_getphdr(reader->handle, (int)i, &header))
            break;
        struct nb_elf_span part = span(header.p_vaddr, header.p_offset, header.p_filesz);
        if (header.p_type == PT_DYNAMIC)
            dynamic = part;
        else if (header.p_type == PT_GNU_EH_FRAME)
            reader->elf->eh_frame_hdr = part;
        else if (header.p_type == PT_ARM_EXIDX && reader->elf->machine == EM_ARM)
            reader->elf->exidx = part;
        else if (header.p_type == PT_LOAD && (header.p_flags & PF_X) && part.size > 0 &&
                 code_count < NB_ELF_CODE_SEGMENTS)
            reader->elf->code[code_count++] = part;
    }
    return dynamic;
}

static struct nb_elf_span section_span(const GElf_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS || (header->sh_flags & SHF_COMPRESSED))
        return (struct nb_elf_span){0};
    return span(header->sh_addr, header->sh_offset, header->sh_size);
}

static struct nb_elf_symbols symbol_section(struct reader *reader, const GElf_Shdr *table)
{
    GElf_Shdr names;
    if (table->sh_entsize != gelf_fsize(reader->handle, ELF_T_SYM, 1, EV_CURRENT) ||
        !gelf_getshdr(elf_getscn(reader->handle, table->sh_link), &names) ||
        names.sh_type != SHT_STRTAB)
        return (struct nb_elf_symbols){0};
    return symbols(section_span(table), section_span(&names));
}

static void read_sections(struct reader *reader)
{
    size_t names;
    if (elf_getshdrstrndx(reader->handle, &names) != 0)
        names = SHN_UNDEF;

    GElf_Shdr header;
    Elf_Scn *section = NULL;
    uint64_t text = 0;
    while ((section = elf_nextscn(reader->handle, section)) && gelf_getshdr(section, &header)) {
        const char *name = elf_strptr(reader->handle, names, header.sh_name);
        if (header.sh_type == SHT_SYMTAB)
            reader->elf->symtab = symbol_section(reader, &header);
        else if (header.sh_type == SHT_DYNSYM)
            reader->elf->dynsym = symbol_section(reader, &header);
        else if (name && strcmp(name, ".eh_frame") == 0)
            reader->elf->eh_frame = section_span(&header);
        else if (name && strcmp(name, ".debug_frame") == 0)
            reader->elf->debug_frame = section_span(&header);
        else if (name && nb_text_ends_with(name, ".gopclntab"))
            reader->elf->gopclntab = section_span(&header);
        else if (name && strcmp(name, ".gnu_debuglink") == 0)
            reader->elf->debuglink_offset = section_span(&header).offset;
        else if (name && strcmp(name, ".PyRuntime") == 0)
            reader->elf->has_python_section = true;
        else if (header.sh_type == SHT_GNU_HASH)
            reader->elf->gnu_hash_offset = section_span(&header).offset;
        else if (name && strcmp(name, ".text") == 0)
            text = header.sh_addr;
    }
    reader->elf->gopclntab.address = text;
}

/* Returns the span from `address` to the end of the segment that holds the address. */
static struct nb_elf_span rest_of_segment(struct reader *reader, uint64_t address)
{
    GElf_Phdr header;
    for (size_t i = 0; address != 0 && i < reader->segment_count; i++) {
        if (!gelf_getphdr(reader->handle, (int)i, &header))
            break;
        uint64_t inside = address - header.p_vaddr;
        if (header.p_type == PT_LOAD && inside < header.p_filesz)
            return span(address, header.p_offset + inside, header.p_filesz - inside);
    }
    return (struct nb_elf_span){0};
}

static struct nb_elf_span eh_frame_from_hdr(struct reader *reader)
{
    struct nb_elf_span header = reader->elf->eh_frame_hdr;
    struct nb_cursor cursor = open_span(reader, header);
    bool usual = nb_cursor_be(&cursor, 2) == (1 << 8 | EH_PCREL_SDATA4); /* version, encoding */
    nb_cursor_skip(&cursor, 2);
    uint64_t address = header.address + 4 + (uint64_t)nb_cursor_signed_le(&cursor, 4);
    return rest_of_segment(reader, usual && !cursor.failed ? address : 0);
}

static uint64_t dynamic_value(struct reader *reader, struct nb_elf_span dynamic, uint64_t wanted)
{
    size_t word = reader->elf->is_64 ? 8 : 4;
    struct nb_cursor cursor = open_span(reader, dynamic);
    for (uint64_t tag; (tag = nb_cursor_le(&cursor, word)) != DT_NULL;) {
        uint64_t value = nb_cursor_le(&cursor, word);
        if (tag == wanted)
            return value;
    }
    return 0;
}

/* The GNU hash table does not state the number of symbols: the end of its last chain gives it. */
static uint64_t count_by_gnu_hash(struct reader *reader, struct nb_elf_span table)
{
    struct nb_cursor cursor = open_span(reader, table);
    uint64_t bucket_count = nb_cursor_le(&cursor, 4);
    uint64_t first_hashed = nb_cursor_le(&cursor, 4);
    uint64_t bloom_words = nb_cursor_le(&cursor, 4);
    nb_cursor_skip(&cursor, 4 + bloom_words * (reader->elf->is_64 ? 8 : 4));

    uint64_t last = 0;
    for (uint64_t i = 0; i < bucket_count && !cursor.failed; i++) {
        uint64_t chain = nb_cursor_le(&cursor, 4);
        last = NB_MAX(last, chain);
    }
    if (last < first_hashed)
        return 0;
    nb_cursor_skip(&cursor, (last - first_hashed) * 4);
    while (!(nb_cursor_le(&cursor, 4) & 1) && !cursor.failed)
        last++;
    return cursor.failed ? 0 : last + 1;
}

static uint64_t count_dynamic_symbols(struct reader *reader, struct nb_elf_span dynamic)
{
    uint64_t gnu_hash = dynamic_value(reader, dynamic, DT_GNU_HASH);
    reader->elf->gnu_hash_offset = rest_of_segment(reader, gnu_hash).offset;
    if (gnu_hash)
        return count_by_gnu_hash(reader, rest_of_segment(reader, gnu_hash));
    struct nb_elf_span hash = rest_of_segment(reader, dynamic_value(reader, dynamic, DT_HASH));
    struct nb_cursor cursor = open_span(reader, hash);
    nb_cursor_skip(&cursor, 4);
    return nb_cursor_le(&cursor, 4);
}

static struct nb_elf_symbols dynamic_symbols(struct reader *reader, struct nb_elf_span dynamic)
{
    struct nb_elf_span table = rest_of_segment(reader, dynamic_value(reader, dynamic, DT_SYMTAB));
    struct nb_elf_span names = rest_of_segment(reader, dynamic_value(reader, dynamic, DT_STRTAB));
    uint64_t names_size = dynamic_value(reader, dynamic, DT_STRSZ);
    uint64_t table_size = count_dynamic_symbols(reader, dynamic) *
                          gelf_fsize(reader->handle, ELF_T_SYM, 1, EV_CURRENT);
    table.size = (uint32_t)NB_MIN(table.size, table_size);
    names.size = (uint32_t)NB_MIN(names.size, names_size);
    return symbols(table, names);
}

static bool read_headers(struct reader *reader)
{
    struct nb_elf *elf = reader->elf;
    GElf_Ehdr header;
    if (elf_kind(reader->handle) != ELF_K_ELF || !gelf_getehdr(reader->handle, &header) ||
        header.e_ident[EI_DATA] != ELFDATA2LSB ||
        elf_getphdrnum(reader->handle, &reader->segment_count) != 0)
        return false;
    elf->machine = header.e_machine;
    elf->is_64 = header.e_ident[EI_CLASS] == ELFCLASS64;
    elf->entry = header.e_entry;

    struct nb_elf_span dynamic = read_segments(reader);
    read_sections(reader);
    if (elf->eh_frame.size == 0)
        elf->eh_frame = eh_frame_from_hdr(reader);
    if (elf->dynsym.size == 0)
        elf->dynsym = dynamic_symbols(reader, dynamic);
    return elf->code[0].size > 0;
}

/* libelf allocates memory for every section. For when that fails, or the section count is corrupt,
 * this opens a copy of the start of the file whose header lists no sections. */
static Elf *begin_without_sections(int fd, union head *head)
{
    size_t size = nb_file_read_at(fd, 0, head, sizeof(*head));
    if (size < sizeof(head->elf64))
        return NULL;
    if (head->elf64.e_ident[EI_CLASS] == ELFCLASS64)
        head->elf64.e_shoff = head->elf64.e_shnum = head->elf64.e_shstrndx = 0;
    else
        head->elf32.e_shoff = head->elf32.e_shnum = head->elf32.e_shstrndx = 0;
    return elf_memory(head->bytes, size);
}

bool nb_elf_read(int fd, struct nb_elf *elf)
{
    *elf = (struct nb_elf){.fd = fd};
    elf_version(EV_CURRENT);
    struct reader reader = {.handle = elf_begin(fd, ELF_C_READ, NULL), .elf = elf};
    union head head;
    if (!reader.handle)
        reader.handle = begin_without_sections(fd, &head);
    bool usable = reader.handle && read_headers(&reader);
    elf_end(reader.handle);
    return usable;
}

bool nb_elf_read_symbols(int fd, struct nb_elf *elf)
{
    if (!nb_elf_read(fd, elf)) /* a debug-only file's segments point at unrelated bytes */
        elf->dynsym.size = 0;
    return elf->symtab.size > 0;
}

bool nb_elf_address_of(const struct nb_elf *elf, uint64_t offset, uint64_t *address)
{
    for (const struct nb_elf_span *code = elf->code; code < elf->code + NB_COUNT(elf->code);
         code++) {
        if (offset - code->offset < code->size) {
            *address = code->address + (offset - code->offset);
            return true;
        }
    }
    return false;
}

const struct nb_elf_span *nb_elf_segment_at(const struct nb_elf *elf, uint64_t address)
{
    for (size_t i = 0; i < NB_COUNT(elf->code); i++) {
        if (address - elf->code[i].address < elf->code[i].size)
            return &elf->code[i];
    }
    return NULL;
}

bool nb_elf_offset_of(const struct nb_elf *elf, uint64_t address, uint64_t *offset)
{
    const struct nb_elf_span *code = nb_elf_segment_at(elf, address);
    if (code)
        *offset = code->offset + (address - code->address);
    return code != NULL;
}

/* Elf32_Shdr and Elf64_Shdr have the same fields in the same order; only the word size differs. */
uint64_t nb_elf_rest_of_section(const struct nb_elf *elf, uint64_t address)
{
    uint8_t buffer[2 * NB_KIB];
    const size_t word = elf->is_64 ? 8 : 4;
    struct nb_cursor cursor =
        nb_cursor_open(nb_elf_source(elf), 0, UINT32_MAX, buffer, sizeof(buffer));
    cursor.offset = elf->is_64 ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff);
    uint64_t table = nb_cursor_le(&cursor, word);
    cursor.offset = elf->is_64 ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum);
    uint64_t count = nb_cursor_le(&cursor, 2);

    for (uint64_t i = 0; i < count && !cursor.failed; i++) {
        cursor.offset = table + i * (elf->is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr)) +
                        offsetof(Elf64_Shdr, sh_flags);
        uint64_t flags = nb_cursor_le(&cursor, word);
        uint64_t inside = address - nb_cursor_le(&cursor, word);
        nb_cursor_skip(&cursor, word);
        uint64_t size = nb_cursor_le(&cursor, word);
        if ((flags & SHF_EXECINSTR) && inside < size)
            return size - inside;
    }
    return UINT64_MAX;
}

static size_t read_uncached(const void *elf, uint64_t offset, void *buffer, size_t size)
{
    return nb_file_read_at(((const struct nb_elf *)elf)->fd, offset, buffer, size);
}

struct nb_source nb_elf_source(const struct nb_elf *elf)
{
    return (struct nb_source){read_uncached, elf};
}
