#include "elf/named_symbols.h"

#include "elf/headers.h"

#include <elf.h>

#define NAME_SIZE 32   /* more than any name that is looked for */
#define CHAIN_LIMIT 64 /* a linker makes chains of a few symbols */

static size_t symbol_size(const struct nb_elf *elf)
{
    return elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

/* Reads the symbol at the cursor, and its name. An undefined symbol gets an empty name. */
static struct nb_named_symbol read_symbol(const struct nb_elf *elf,
                                          const struct nb_elf_symbols *table,
                                          struct nb_cursor *cursor, char name[NAME_SIZE])
{
    union {
        Elf64_Sym wide;
        Elf32_Sym narrow;
    } raw;
    nb_cursor_read(cursor, &raw, symbol_size(elf));
    const bool is_defined = (elf->is_64 ? raw.wide.st_shndx : raw.narrow.st_shndx) != SHN_UNDEF;
    const uint64_t offset = (uint64_t)table->names_offset + raw.wide.st_name;
    name[is_defined ? nb_elf_read_at(elf, offset, name, NAME_SIZE - 1) : 0] = '\0';
    return elf->is_64 ? (struct nb_named_symbol){raw.wide.st_value, raw.wide.st_size}
                      : (struct nb_named_symbol){raw.narrow.st_value, raw.narrow.st_size};
}

struct nb_named_symbol nb_elf_find_exported(const struct nb_elf *elf, const char *name)
{
    uint8_t buffer[64];
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    struct nb_cursor cursor =
        nb_cursor_open(nb_elf_source(elf), elf->gnu_hash_offset,
                       elf->gnu_hash_offset ? UINT32_MAX : 0, buffer, sizeof(buffer));
    const uint32_t bucket_count = (uint32_t)nb_cursor_le(&cursor, 4);
    const uint64_t first_hashed = nb_cursor_le(&cursor, 4);
    const uint64_t buckets =
        elf->gnu_hash_offset + UINT64_C(16) + nb_cursor_le(&cursor, 4) * (elf->is_64 ? 8 : 4);
    cursor.offset = buckets + UINT64_C(4) * (hash % NB_MAX(bucket_count, 1));
    const uint64_t first = nb_cursor_le(&cursor, 4);

    bool is_last = first == 0 || first < first_hashed;
    for (uint64_t index = first; !is_last && !cursor.failed && index < first + CHAIN_LIMIT;
         index++) {
        char found[NAME_SIZE];
        cursor.offset = buckets + 4 * (bucket_count + index - first_hashed);
        const uint64_t entry = nb_cursor_le(&cursor, 4);
        is_last = entry & 1;
        if ((entry ^ hash) > 1)
            continue;
        cursor.offset = elf->dynsym.offset + index * symbol_size(elf);
        const struct nb_named_symbol symbol = read_symbol(elf, &elf->dynsym, &cursor, found);
        if (strcmp(found, name) == 0)
            return symbol;
    }
    return (struct nb_named_symbol){0};
}

void nb_elf_search_symbols(const struct nb_elf *elf, const char *const *names, size_t count,
                           struct nb_named_symbol *symbols)
{
    uint8_t buffer[NB_KIB];
    char name[NAME_SIZE];
    const struct nb_elf_symbols *const tables[] = {&elf->dynsym, &elf->symtab};
    memset(symbols, 0, count * sizeof(*symbols));
    for (size_t table = 0; table < NB_COUNT(tables); table++) {
        const uint64_t start = tables[table]->offset;
        struct nb_cursor cursor = nb_cursor_open(
            nb_elf_source(elf), start, start + tables[table]->size, buffer, sizeof(buffer));
        while (nb_cursor_left(&cursor) >= symbol_size(elf)) {
            const struct nb_named_symbol symbol = read_symbol(elf, tables[table], &cursor, name);
            for (size_t i = 0; i < count; i++)
                symbols[i] = strcmp(name, names[i]) == 0 ? symbol : symbols[i];
        }
    }
}

uint64_t nb_elf_number_at(const struct nb_elf *elf, uint64_t address, size_t size)
{
    struct nb_elf_headers headers;
    if (!nb_elf_headers_open(&headers, elf))
        return 0;
    return nb_cursor_le(nb_elf_headers_seek(&headers, nb_elf_rest_of_segment(&headers, address)),
                        size);
}
