#include "python/recognize.h"

#include "elf/named_symbols.h"
#include "python/layouts.h"

#include <stdio.h>

enum {
    IN_ANY_VERSION,
    RUNTIME,
    CODE_TYPE,
    LOOP,
    VERSION,
    NEW_IN_3_10,
    NEW_IN_3_9,
    TRACES_REFERENCES, /* up to 3.12, such a build has two more words at the start of each object */
    SYMBOL_COUNT,
};

static const char *const names[SYMBOL_COUNT] = {
    "Py_GetVersion", "_PyRuntime", "PyCode_Type",   "_PyEval_EvalFrameDefault",
    "Py_Version",    "Py_NewRef",  "PyCMethod_New", "_Py_ForgetReference"};

/* A search takes a read for each symbol, so it is only for a file that is likely to be CPython. */
static void find_symbols(const struct nb_elf *elf, const char *file_name,
                         struct nb_named_symbol *symbols)
{
    const bool is_exported = nb_elf_find_exported(elf, names[IN_ANY_VERSION]).address != 0;
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        symbols[i] =
            is_exported ? nb_elf_find_exported(elf, names[i]) : (struct nb_named_symbol){0};
    const bool has_its_name =
        strncmp(file_name, "python", 6) == 0 || strncmp(file_name, "libpython", 9) == 0;
    if (!is_exported && (elf->has_python_section || has_its_name))
        nb_elf_search_symbols(elf, names, SYMBOL_COUNT, symbols);
}

/* Returns the major version times 256, plus the minor; or 0 for a version before 3.9. */
static unsigned version_of(const struct nb_elf *elf, const struct nb_named_symbol *symbols)
{
    if (symbols[VERSION].address)
        return (unsigned)(nb_elf_number_at(elf, symbols[VERSION].address, 4) >> 16);
    return symbols[NEW_IN_3_10].address ? 0x30a : symbols[NEW_IN_3_9].address ? 0x309 : 0;
}

static struct nb_python_layout layout_of(const struct nb_elf *elf, uint64_t runtime,
                                         const struct nb_python_version *known)
{
    uint16_t offsets[sizeof(known->layout) / sizeof(uint16_t)];
    uint16_t stated_at[NB_COUNT(offsets)];
    struct nb_python_layout layout;
    memcpy(offsets, &known->layout, sizeof(offsets));
    memcpy(stated_at, &known->stated_at, sizeof(stated_at));
    for (size_t i = 0; i < NB_COUNT(offsets); i++)
        offsets[i] =
            stated_at[i] ? (uint16_t)nb_elf_number_at(elf, runtime + stated_at[i], 2) : offsets[i];
    memcpy(&layout, offsets, sizeof(layout));
    return layout;
}

bool nb_python_recognize(const struct nb_elf *elf, const char *file_name,
                         struct nb_runtime *runtime)
{
    struct nb_named_symbol symbols[SYMBOL_COUNT];
    find_symbols(elf, file_name, symbols);
    *runtime =
        (struct nb_runtime){runtime->interpreter, .problem = "its symbols have been removed"};
    const bool has_all =
        symbols[RUNTIME].address && symbols[CODE_TYPE].address && symbols[LOOP].address;
    if (!has_all && (elf->has_python_section || !symbols[IN_ANY_VERSION].address))
        return elf->has_python_section;

    const unsigned version = has_all ? version_of(elf, symbols) : 0;
    const struct nb_python_version *known = NULL;
    for (const struct nb_python_version *it = nb_python_versions;
         it < nb_python_versions + nb_python_version_count; it++)
        known = 0x300U + it->layout.minor == version && (it->layout.word_size == 8) == elf->is_64
                    ? it
                    : known;
    if (version != 0)
        snprintf(runtime->version, sizeof(runtime->version), "%u.%u", version >> 8 & 0xff,
                 version & 0xff);
    const struct nb_python_layout layout =
        known ? layout_of(elf, symbols[RUNTIME].address, known) : (struct nb_python_layout){0};
    runtime->problem = !known                    ? "only versions 3.9 to 3.14 are known"
                       : layout.is_free_threaded ? "it is a free-threaded build"
                       : symbols[TRACES_REFERENCES].address && layout.minor <= 12
                           ? "it is a debug build that traces references"
                           : NULL;
    if (runtime->problem)
        return true;
    runtime->loop_address =
        symbols[LOOP].address & (elf->is_64 ? UINT64_MAX : ~UINT64_C(1)); /* without Thumb's bit */
    runtime->loop_size = (uint32_t)symbols[LOOP].size;
    runtime->calls_loop_for_each_frame = layout.minor <= 10;
    runtime->for_kernel.python = (struct nb_python_process){
        symbols[RUNTIME].address, symbols[CODE_TYPE].address, .layout = layout};
    return true;
}
