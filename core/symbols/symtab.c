#include "symbols/symtab.h"

#include "elf/blocks.h"
#include "os/file.h"
#include "symbols/gopclntab.h"

#include <elf.h>
#include <string.h>

#define UNSIZED_REACH (64 * NB_KIB)
#define PENALTY_NAME_SIZE 64

struct search {
    const struct nb_elf *elf;
    struct nb_elf_symbols table;
    struct nb_symbol_query *queries;
    size_t count;
};

/* nb_elf_read admits only little-endian files, as every supported machine is. */
static Elf64_Sym read_symbol(struct nb_cursor *cursor, bool is_64)
{
    Elf64_Sym wide;
    Elf32_Sym narrow;
    if (is_64) {
        nb_cursor_read(cursor, &wide, sizeof(wide));
        return wide;
    }
    nb_cursor_read(cursor, &narrow, sizeof(narrow));
    return (Elf64_Sym){.st_name = narrow.st_name,
                       .st_info = narrow.st_info,
                       .st_shndx = narrow.st_shndx,
                       .st_value = narrow.st_value,
                       .st_size = narrow.st_size};
}

/* This leaves out the labels that mark code and data on ARM and RISC-V, such as $t and $x. */
static bool names_code(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    bool sized_label = type == STT_NOTYPE && symbol->st_size > 0;
    return (type == STT_FUNC || type == STT_GNU_IFUNC || sized_label) &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && symbol->st_name != 0;
}

static size_t first_at_or_after(const struct search *search, uint64_t address)
{
    size_t low = 0;
    for (size_t high = search->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (search->queries[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t nb_symtab_penalty(const char *name, bool is_sized, bool is_local)
{
    size_t length = strnlen(name, PENALTY_NAME_SIZE - 1);
    size_t underscores = NB_MIN(strspn(name, "_"), length);
    return (uint32_t)((size_t)!is_sized << 24 | underscores << 16 | (size_t)is_local << 8 | length);
}

static uint32_t penalty_of(const struct search *search, const Elf64_Sym *symbol,
                           const struct nb_symbol_query *answer)
{
    char name[PENALTY_NAME_SIZE];
    if (!nb_symtab_name(search->elf, answer, name, sizeof(name)))
        return UINT32_MAX;
    return nb_symtab_penalty(name, symbol->st_size > 0,
                             ELF64_ST_BIND(symbol->st_info) == STB_LOCAL);
}

/* Assembly often omits a symbol's size. It then covers what the unwind data says starts there. */
static void offer(const struct search *search, const Elf64_Sym *symbol)
{
    struct nb_symbol_query answer = {.name_offset = search->table.names_offset + symbol->st_name,
                                     .name_limit = search->table.names_size - symbol->st_name};
    for (size_t i = first_at_or_after(search, symbol->st_value); i < search->count; i++) {
        struct nb_symbol_query *query = &search->queries[i];
        uint64_t distance = query->address - symbol->st_value;
        if (distance >= NB_MIN(symbol->st_size ? symbol->st_size : UNSIZED_REACH, UINT32_MAX))
            break;
        if ((symbol->st_size == 0 && distance != query->function_offset) ||
            (query->name_offset && distance > query->distance))
            continue;
        if (answer.penalty == 0)
            answer.penalty = penalty_of(search, symbol, &answer);
        if (query->name_offset && distance == query->distance && answer.penalty >= query->penalty)
            continue;
        query->name_offset = answer.name_offset;
        query->name_limit = answer.name_limit;
        query->distance = (uint32_t)distance;
        query->penalty = answer.penalty;
    }
}

static void stream(const struct search *search)
{
    uint8_t buffer[8 * NB_KIB];
    struct nb_elf_symbols table = search->table;
    struct nb_cursor cursor = nb_cursor_open(nb_elf_source(search->elf), table.offset,
                                             table.offset + table.size, buffer, sizeof(buffer));
    while (nb_cursor_left(&cursor) > 0) {
        Elf64_Sym symbol = read_symbol(&cursor, search->elf->is_64);
        if (search->elf->machine == EM_ARM)
            symbol.st_value &= ~UINT64_C(1); /* it marks Thumb code */
        if (names_code(&symbol) && symbol.st_name < table.names_size)
            offer(search, &symbol);
    }
}

static void offer_go_function(void *context, const struct nb_go_function *function)
{
    const struct search *search = context;
    size_t first = first_at_or_after(search, function->start);
    if (first == search->count || search->queries[first].address >= function->end)
        return;
    uint64_t name = nb_gopclntab_name(function);
    if (name >= search->table.names_offset)
        offer(search, &(Elf64_Sym){.st_name = (uint32_t)(name - search->table.names_offset),
                                   .st_value = function->start,
                                   .st_size = function->end - function->start});
}

static void stream_go(const struct nb_elf *elf, struct nb_symbol_query *queries, size_t count)
{
    uint8_t buffer[2 * NB_KIB];
    struct nb_elf_span table = elf->gopclntab;
    struct search search = {
        elf, {.names_offset = table.offset, .names_size = table.size}, queries, count};
    nb_gopclntab_each(nb_cursor_open(nb_elf_source(elf), table.offset, table.offset + table.size,
                                     buffer, sizeof(buffer)),
                      table.address, offer_go_function, &search);
}

void nb_symtab_find(const struct nb_elf *elf, struct nb_symbol_query *queries, size_t count)
{
    stream(&(struct search){elf, elf->symtab, queries, count});
    stream(&(struct search){elf, elf->dynsym, queries, count});
    if (elf->symtab.size == 0)
        stream_go(elf, queries, count);
}

bool nb_symtab_name(const struct nb_elf *elf, const struct nb_symbol_query *query, char *name,
                    size_t capacity)
{
    size_t size =
        nb_file_read_at(elf->fd, query->name_offset, name, NB_MIN(capacity - 1, query->name_limit));
    name[size] = '\0';
    name[strcspn(name, "@")] = '\0';
    return name[0] != '\0';
}
