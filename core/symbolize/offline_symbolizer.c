#include "symbolize/offline_symbolizer.h"

#include "base/text.h"
#include "os/file.h"
#include "symbolize/demangle.h"

#include <fcntl.h>

void nb_late_names_init(struct nb_late_names *names, struct nb_arena *arena,
                        const char *const *folders, struct nb_guard *guard)
{
    struct nb_arena own = nb_arena_split(arena, NB_LATE_NAMES_MEMORY);
    *names = (struct nb_late_names){.debug_files.folders = folders, .guard = guard};
    names->queries = nb_arena_take(&own, NB_NARROW_LIMIT * sizeof(*names->queries));
    nb_strings_init(&names->ids, &own, own.left / 4, NB_NARROW_LIMIT, 41);
    nb_strings_init(&names->paths, &own, own.left, NB_NARROW_LIMIT, 128);
}

/* ---- Finding a file ---- */

static void list_file(void *context, const char *path)
{
    struct nb_late_names *names = context;
    struct nb_elf elf;
    char hex[2 * NB_BUILD_ID_LIMIT + 1];
    int fd = nb_file_open_regular(AT_FDCWD, path, 0);
    struct nb_build_id id = fd >= 0 ? nb_build_id_of(fd) : (struct nb_build_id){0};
    nb_text_hex(id.bytes, id.size, hex);
    if (id.size > 0 && nb_strings_find(&names->ids, hex) == NB_NONE &&
        nb_elf_read_symbols(fd, &elf) && nb_strings_intern(&names->paths, path) == names->ids.count)
        nb_strings_intern(&names->ids, hex);
    nb_close(&fd);
}

static bool open_debug_file(struct nb_late_names *names, const char *hex, struct nb_elf *debug)
{
    struct nb_build_id id;
    if (!nb_build_id_from_hex(hex, &id))
        return false;
    if (nb_debug_file_open_by_id(&names->debug_files, &id, debug))
        return true;
    for (const char *const *it = names->debug_files.folders; !names->has_listed && *it; it++)
        nb_debug_folder_each(*it, list_file, names);
    names->has_listed = true;

    uint32_t found = nb_strings_find(&names->ids, hex);
    int fd = found == NB_NONE
                 ? -1
                 : nb_file_open_regular(AT_FDCWD, nb_strings_at(&names->paths, found), 0);
    if (fd >= 0 && nb_elf_read_symbols(fd, debug))
        return true;
    nb_close(&fd);
    return false;
}

/* ---- Naming ---- */

static bool lacks_name(const struct nb_lexicon *lexicon, struct nb_function function)
{
    const char *name = nb_lexicon_string(lexicon, function.name);
    const char *file = nb_lexicon_string(lexicon, nb_lexicon_file(lexicon, function.file)->name);
    return strncmp(name, file, strlen(file)) == 0 && strncmp(name + strlen(file), "+0x", 3) == 0;
}

static void answer(struct nb_late_names *names, struct nb_profile *profile,
                   const struct nb_elf *debug, size_t count)
{
    char name[NB_NAME_SIZE];
    nb_queries_sort(names->queries, count);
    nb_symtab_find(debug, names->queries, count);
    for (const struct nb_symbol_query *it = names->queries; it < names->queries + count; it++) {
        if (!it->name_offset ||
            !nb_readable_symbol_name(names->guard, debug, it->name_offset, it->name_limit, name))
            continue;
        uint32_t id = nb_strings_intern(&profile->lexicon->strings, name);
        struct nb_location *location = nb_table_at(&profile->locations, it->tag);
        location->function.name = id == NB_NONE ? location->function.name : (uint16_t)id;
    }
}

void nb_late_names_give(void *late_names, struct nb_profile *profile, uint32_t first)
{
    struct nb_late_names *names = late_names;
    const struct nb_lexicon *lexicon = profile->lexicon;
    for (uint32_t id = 0; id < lexicon->files.count; id++) {
        const struct nb_code_file *file = nb_lexicon_file(lexicon, id);
        size_t count = 0;
        for (uint32_t i = first; file->build_id && i < profile->locations.count; i++) {
            const struct nb_location *it = nb_profile_location(profile, i);
            if (it->function.file == id && lacks_name(lexicon, it->function))
                names->queries[count++] =
                    (struct nb_symbol_query){file->start + it->offset, .tag = i};
        }
        struct nb_elf debug;
        if (count == 0 ||
            !open_debug_file(names, nb_lexicon_string(lexicon, file->build_id), &debug))
            continue;
        answer(names, profile, &debug, count);
        nb_close(&debug.fd);
    }
}
