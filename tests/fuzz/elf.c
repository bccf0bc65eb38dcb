/* A whole file: its headers, its symbols and its unwind tables. */
#include "elf/identity.h"
#include "fuzz.h"
#include "symbols/symtab.h"

#include <elf.h>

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
        if (queries[i].name_offset && nb_symtab_name(&elf, &queries[i], name, sizeof(name)))
            assert(strlen(name) <= queries[i].name_limit);
    }
    unwind_through(elf.machine == EM_ARM ? &nb_arch_arm : &nb_arch_x86_64, &elf, data, size);
    return 0;
}
