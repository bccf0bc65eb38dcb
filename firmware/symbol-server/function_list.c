#include "function_list.h"

#include "elf/describe.h"
#include "elf/gopclntab.h"
#include "symbolize/sorted_symbols.h"

#include <lzma.h>
#include <string.h>

#define MINI_DEBUG_INFO_LIMIT (256 * NB_MIB)

/* ---- Symbol tables ---- */

/* A symbol with no size runs up to the next symbol, which only .symtab is sure to hold. */
static void add_symbol(nb_functions *functions, Elf *elf, GElf_Sym symbol, const char *name,
                       bool table_is_whole)
{
    GElf_Ehdr file;
    GElf_Shdr section;
    unsigned type = GELF_ST_TYPE(symbol.st_info);
    bool is_code = type == STT_FUNC || type == STT_GNU_IFUNC ||
                   (type == STT_NOTYPE &&
                    (symbol.st_size || (GELF_ST_BIND(symbol.st_info) != STB_LOCAL &&
                                        GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT)));
    if (!is_code || !name || name[0] == '\0' || name[0] == '@' ||
        (symbol.st_size == 0 && !table_is_whole) || !gelf_getehdr(elf, &file) ||
        !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &section) ||
        !(section.sh_flags & SHF_EXECINSTR))
        return;

    uint64_t start = symbol.st_value & nb_address_mask(&file);
    uint64_t end = symbol.st_size ? start + symbol.st_size : section.sh_addr + section.sh_size;
    char *plain = nb_check_alloc(strndup(name, strcspn(name, "@")));
    bool is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
    NB_APPEND(*functions) = (struct nb_listed_function){
        start, end, plain, nb_name_penalty(plain, symbol.st_size > 0, is_local),
        .is_sized = symbol.st_size > 0};
}

static void add_tables(nb_functions *functions, Elf *elf)
{
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        for (int i = 0; table && gelf_getsym(table, i, &symbol); i++)
            add_symbol(functions, elf, symbol, elf_strptr(elf, header.sh_link, symbol.st_name),
                       header.sh_type == SHT_SYMTAB);
    }
}

/* Returns the symbol's name, which the caller frees; NULL if it cannot be read. */
static char *whole_name(const struct nb_elf *elf, const struct nb_symbol *symbol)
{
    for (size_t capacity = 64;; capacity *= 2) {
        char *name = nb_check_alloc(malloc(capacity));
        bool is_read = nb_symbol_name(elf, symbol->name_offset, symbol->name_limit, name, capacity);
        if (is_read && strlen(name) < capacity - 1)
            return name;
        free(name);
        if (!is_read)
            return NULL;
    }
}

/* For a file with no sections, as sstrip leaves it. The agent's own reader goes by the segments. */
static void add_exports(nb_functions *functions, int fd)
{
    struct nb_elf elf;
    struct nb_sorted_symbols sorted_symbols;
    void *memory = nb_check_alloc(calloc(1, NB_MIB));
    struct nb_arena arena = nb_arena_over(memory, NB_MIB);
    nb_sorted_symbols_init(&sorted_symbols, &arena, arena.left);
    bool has_any = nb_elf_read(fd, &elf) && nb_sorted_symbols_start(&sorted_symbols, &elf);
    for (struct nb_symbol it; has_any && nb_sorted_symbols_next(&sorted_symbols, &it);) {
        char *name = whole_name(&elf, &it);
        if (name)
            NB_APPEND(*functions) = (struct nb_listed_function){it.start, it.start + it.size, name,
                                                                UINT32_MAX, .is_sized = true};
    }
    free(memory);
}

static Elf_Data *contents(Elf *elf, const char *name)
{
    Elf_Scn *section = nb_section_named(elf, name);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf ? data : NULL;
}

/* MiniDebugInfo is an ELF file with nothing but a symbol table, compressed with xz. */
static void add_mini_debug_info(nb_functions *functions, const Elf_Data *packed)
{
    uint8_t *image = nb_check_alloc(malloc(MINI_DEBUG_INFO_LIMIT)); /* unused pages cost nothing */
    uint64_t memory_limit = MINI_DEBUG_INFO_LIMIT;
    size_t read = 0;
    size_t size = 0;
    if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &read, packed->d_size,
                                  image, &size, MINI_DEBUG_INFO_LIMIT) == LZMA_OK) {
        Elf *inner = elf_memory((char *)image, size);
        add_tables(functions, inner);
        elf_end(inner);
    }
    free(image);
}

/* ---- Go ---- */

struct go_table {
    nb_functions *functions;
    const char *file;
    size_t end; /* of the table, in the file */
};

/* The highest penalty lets a name from any symbol table win, as it does in the agent. */
static void add_go_function(void *context, const struct nb_go_function *function)
{
    const struct go_table *table = context;
    size_t at = (size_t)nb_gopclntab_name(function);
    if (at == 0)
        return;
    char *name = nb_check_alloc(strndup(table->file + at, table->end - at));
    NB_APPEND(*table->functions) = (struct nb_listed_function){function->start, function->end, name,
                                                               UINT32_MAX, .is_sized = true};
}

static void add_go_table(nb_functions *functions, const struct nb_object *object)
{
    struct nb_elf elf;
    size_t size;
    if (!nb_elf_read(object->fd, &elf) || elf.gopclntab.size == 0)
        return;
    const char *file = elf_rawfile(object->elf, &size);
    const size_t end = file ? NB_MIN(size, (size_t)elf.gopclntab.offset + elf.gopclntab.size) : 0;
    struct nb_cursor table = nb_cursor_over(file, end);
    table.offset = elf.gopclntab.offset;
    nb_gopclntab_each(table, elf.gopclntab.address, add_go_function,
                      &(struct go_table){functions, file, end});
}

void nb_functions_add(nb_functions *functions, const struct nb_object *object)
{
    add_tables(functions, object->elf);
    if (!elf_nextscn(object->elf, NULL))
        add_exports(functions, object->fd);
    const Elf_Data *packed = contents(object->elf, ".gnu_debugdata");
    if (packed)
        add_mini_debug_info(functions, packed);
    add_go_table(functions, object);
}

/* ---- The list ---- */

static int by_start_then_penalty(const void *left, const void *right)
{
    const struct nb_listed_function *a = left;
    const struct nb_listed_function *b = right;
    if (a->start != b->start)
        return NB_COMPARE(a->start, b->start);
    return a->penalty != b->penalty ? NB_COMPARE(a->penalty, b->penalty)
                                    : NB_COMPARE(a->order, b->order);
}

void nb_functions_sort_unique(nb_functions *functions)
{
    for (size_t i = 0; i < functions->count; i++)
        functions->items[i].order = i;
    NB_SORT(*functions, by_start_then_penalty);
    size_t kept = 0;
    for (size_t i = 0; i < functions->count; i++) {
        struct nb_listed_function next = functions->items[i];
        struct nb_listed_function *last = kept > 0 ? &functions->items[kept - 1] : NULL;
        bool is_label = last && last->is_sized && !next.is_sized && next.start < last->end;
        if (next.end <= next.start || is_label || (last && last->start == next.start)) {
            free(next.name);
            continue;
        }
        if (last)
            last->end = NB_MIN(last->end, next.start);
        functions->items[kept++] = next;
    }
    functions->count = kept;
}

static int covers(const void *address, const void *item)
{
    const struct nb_listed_function *function = item;
    return *(const uint64_t *)address < function->start
               ? -1
               : *(const uint64_t *)address >= function->end;
}

struct nb_listed_function *nb_functions_at(const nb_functions *functions, uint64_t address)
{
    return functions->count == 0 ? NULL
                                 : bsearch(&address, functions->items, functions->count,
                                           sizeof(*functions->items), covers);
}

void nb_functions_deinit(nb_functions *functions)
{
    for (size_t i = 0; i < functions->count; i++)
        free(functions->items[i].name);
    free(functions->items);
}
