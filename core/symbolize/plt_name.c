#include "symbolize/plt_name.h"

#include "base/text.h"
#include "elf/plt.h"
#include "symbolize/demangle.h"
#include "symbolize/symbol_lookup.h"

#define SUFFIX "@plt"

bool nb_plt_name(struct nb_fault_guard *guard, const struct nb_elf *file,
                 const struct nb_elf *symbols, uint64_t address, char name[NB_NAME_SIZE])
{
    struct nb_plt_stub stub;
    struct nb_plt_target target;
    if (!nb_plt_stub_at(file, nb_elf_source(file), address, &stub) ||
        !nb_plt_target_of(file, &stub, &target))
        return false;
    struct nb_symbol_query query = {target.resolver, .name_offset = target.name_offset,
                                    .name_limit = target.name_limit};
    if (target.resolver)
        nb_symtab_find(symbols, &query, 1);
    char whole[NB_NAME_SIZE + sizeof(SUFFIX)];
    if (!query.name_offset || !nb_readable_symbol_name(guard, target.resolver ? symbols : file,
                                                       query.name_offset, query.name_limit, whole))
        return false;
    memcpy(whole + strlen(whole), SUFFIX, sizeof(SUFFIX));
    nb_text_clean_name(whole, strlen(whole), name, NB_NAME_SIZE);
    return true;
}
