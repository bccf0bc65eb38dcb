#include "symbolize/list_elf_functions.h"

#include "base/text.h"
#include "elf/elf.h"
#include "elf/gopclntab.h"

#include <elf.h>
#include <string.h>

#define PENALTY_NAME_SIZE 64

/* The most bytes of a name to hash: any user can supply a file, and reading it stalls naming. */
#define HASHED_NAME_LIMIT NB_MIB

struct stream {
    const struct nb_elf *elf;
    struct nb_symbol_visitor visitor;
    uint32_t count;
};

union symbols {
    Elf64_Sym elf64[8 * NB_KIB / sizeof(Elf64_Sym)];
    Elf32_Sym elf32[8 * NB_KIB / sizeof(Elf32_Sym)];
};

/* No byte swap is needed: nb_elf_read accepts only little-endian files. */
static Elf64_Sym widen(const Elf32_Sym *elf32)
{
    return (Elf64_Sym){.st_name = elf32->st_name,
                       .st_info = elf32->st_info,
                       .st_other = elf32->st_other,
                       .st_shndx = elf32->st_shndx,
                       .st_value = elf32->st_value,
                       .st_size = elf32->st_size};
}

/* Assembly often gives a function no type and no size. This leaves out its local labels, and those
 * that mark code and data on ARM and RISC-V, such as $t and $x. */
static bool names_code(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    bool is_plain_label =
        type == STT_NOTYPE &&
        (symbol->st_size > 0 || (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL &&
                                 ELF64_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT));
    return (type == STT_FUNC || type == STT_GNU_IFUNC || is_plain_label) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && symbol->st_name != 0;
}

static void visit_symbol(struct stream *stream, const struct nb_elf_symbols *table, Elf64_Sym raw)
{
    const uint64_t thumb_bit = stream->elf->machine == EM_ARM;
    if (!names_code(&raw) || raw.st_name >= table->names_size)
        return;
    struct nb_symbol symbol = {
        .start = raw.st_value & ~thumb_bit,
        .size = (uint32_t)NB_MIN(raw.st_size, UINT32_MAX),
        .name_offset = table->names_offset + raw.st_name,
        .name_limit = table->names_size - raw.st_name,
        .order = ++stream->count,
        .is_local = ELF64_ST_BIND(raw.st_info) == STB_LOCAL,
        .is_thumb = raw.st_value & thumb_bit,
        .is_indirect = ELF64_ST_TYPE(raw.st_info) == STT_GNU_IFUNC,
        .is_exported = table == &stream->elf->dynsym,
    };
    if (stream->visitor.wants(stream->visitor.context, &symbol))
        stream->visitor.visit(stream->visitor.context, &symbol);
}

static void stream_table(struct stream *stream, const struct nb_elf_symbols *table)
{
    const struct nb_elf *elf = stream->elf;
    const size_t each = elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    union symbols read;
    for (size_t done = 0, count = 1; count > 0 && done < table->size; done += count * each) {
        size_t size = NB_MIN(table->size - done, sizeof(read) / each * each);
        count = nb_elf_read_at(elf, (uint64_t)table->offset + done, &read, size) / each;
        for (size_t i = 0; i < count; i++)
            visit_symbol(stream, table, elf->is_64 ? read.elf64[i] : widen(&read.elf32[i]));
    }
}

static void visit_go_function(void *context, const struct nb_go_function *function)
{
    struct stream *stream = context;
    struct nb_elf_span table = stream->elf->gopclntab;
    struct nb_symbol symbol = {function->start,
                               (uint32_t)NB_MIN(function->end - function->start, UINT32_MAX),
                               .order = ++stream->count};
    if (!stream->visitor.wants(stream->visitor.context, &symbol))
        return;
    symbol.name_offset = (uint32_t)nb_gopclntab_name(function);
    symbol.name_limit = table.offset + table.size - symbol.name_offset;
    if (symbol.name_offset > table.offset)
        stream->visitor.visit(stream->visitor.context, &symbol);
}

static void stream_go(struct stream *stream)
{
    uint8_t buffer[2 * NB_KIB];
    struct nb_elf_span table = stream->elf->gopclntab;
    struct nb_cursor cursor = nb_cursor_open(nb_elf_source(stream->elf), table.offset,
                                             table.offset + table.size, buffer, sizeof(buffer));
    nb_gopclntab_each(cursor, table.address, visit_go_function, stream);
}

void nb_symbols_each(const struct nb_elf *elf, struct nb_symbol_visitor visitor)
{
    struct stream stream = {elf, visitor, 0};
    stream_table(&stream, &elf->symtab);
    stream_table(&stream, &elf->dynsym);
    if (elf->symtab.size == 0)
        stream_go(&stream);
}

bool nb_symbol_name(const struct nb_elf *elf, uint32_t offset, uint32_t limit, char *name,
                    size_t capacity)
{
    /* Most names are much shorter than the buffer, so try a short read first. */
    size_t most = NB_MIN(capacity - 1, limit);
    size_t size = nb_elf_read_at(elf, offset, name, NB_MIN(most, 256));
    if (size < most && !memchr(name, '\0', size))
        size = nb_elf_read_at(elf, offset, name, most);
    name[size] = '\0';
    name[strcspn(name, "@")] = '\0';
    return name[0] != '\0';
}

uint32_t nb_name_hash_in_file(const struct nb_elf *file, uint32_t offset, uint32_t limit,
                              const char *stops)
{
    char piece[NB_KIB + 1];
    uint32_t hash = NB_TEXT_HASH_START;
    for (size_t done = 0; done < HASHED_NAME_LIMIT; done += NB_KIB) {
        piece[nb_elf_read_at(file, (uint64_t)offset + done, piece, NB_MIN(limit - done, NB_KIB))] =
            '\0';
        size_t size = strcspn(piece, stops);
        hash = nb_text_hash(hash, piece, size);
        if (size < NB_KIB)
            return hash;
    }
    return hash ^ offset; /* the offset stands in for the unread rest of the name */
}

uint32_t nb_name_penalty(const char *name, bool is_sized, bool is_local)
{
    size_t length = strnlen(name, PENALTY_NAME_SIZE - 1);
    size_t underscores = NB_MIN(strspn(name, "_"), length);
    return (uint32_t)((size_t)!is_sized << 24 | underscores << 16 | (size_t)is_local << 8 | length);
}

uint32_t nb_symbol_penalty(const struct nb_elf *elf, const struct nb_symbol *symbol)
{
    char name[PENALTY_NAME_SIZE];
    if (!nb_symbol_name(elf, symbol->name_offset, symbol->name_limit, name, sizeof(name)))
        return UINT32_MAX;
    return nb_name_penalty(name, symbol->size > 0, symbol->is_local);
}
