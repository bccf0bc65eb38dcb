/* A whole file: its headers, its symbols and its unwind tables. */
#include "elf/describe.h"
#include "elf/file_ids.h"
#include "elf/named_symbols.h"
#include "elf/plt.h"
#include "fuzz.h"
#include "python/python.h"
#include "symbolize/debug_file.h"
#include "symbolize/list_elf_functions.h"
#include "symbolize/sorted_symbols.h"
#include "symbolize/symbol_lookup.h"

#include <elf.h>

static void check_sorted_symbols(const struct nb_elf *elf)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[NB_KIB];
    static struct nb_debug_files debug_files;
    struct nb_arena arena = nb_arena_over(memory, sizeof(memory));
    struct nb_sorted_symbols sorted_symbols;
    struct nb_symbol function;
    struct nb_elf debug;
    if (nb_debug_file_open(&debug_files, elf, &debug))
        close(debug.fd);
    nb_sorted_symbols_init(&sorted_symbols, &arena, arena.left);
    nb_sorted_symbols_start(&sorted_symbols, elf);
    for (struct nb_symbol last = {0}; nb_sorted_symbols_next(&sorted_symbols, &function);
         last = function)
        assert(function.size > 0 && function.start - last.start >= last.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    assert(nb_build_id_of(as_file(data, size)).size <= NB_MIN(size, NB_BUILD_ID_LIMIT));
    struct nb_elf elf;
    if (!nb_elf_read(as_file(data, size), &elf) || elf.code[0].address > INT64_MAX)
        return 0;

    struct nb_symbol_query queries[64] = {0};
    for (size_t i = 0; i < NB_COUNT(queries); i++)
        queries[i].address = elf.code[0].address + elf.code[0].size / NB_COUNT(queries) * i;
    nb_symtab_find(&elf, queries, NB_COUNT(queries));
    for (size_t i = 0; i < NB_COUNT(queries); i++) {
        char name[32];
        struct nb_plt_stub stub;
        struct nb_plt_target target;
        if (nb_plt_stub_at(&elf, nb_elf_source(&elf), queries[i].address, &stub) &&
            nb_plt_target_of(&elf, &stub, &target))
            assert(queries[i].address - stub.start < stub.size);
        if (queries[i].name_offset &&
            nb_symbol_name(&elf, queries[i].name_offset, queries[i].name_limit, name, sizeof(name)))
            assert(strlen(name) <= queries[i].name_limit);
    }
    check_sorted_symbols(&elf);
    struct nb_runtime runtime = {0};
    if (nb_python.recognize(&elf, "python", &runtime))
        assert(runtime.problem || runtime.for_kernel.python.layout.minor >= 9);
    assert(nb_elf_number_at(&elf, elf.entry, 2) <= UINT16_MAX);
    unwind_through(elf.machine == EM_ARM ? &nb_arch_arm : &nb_arch_x86_64, &elf, data, size);
    return 0;
}
