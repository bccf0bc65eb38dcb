#include "symbolize/offline_symbolizer.h"

#include "base/text.h"
#include "elf/describe.h"
#include "os/file.h"
#include "symbolize/demangle.h"

#include <fcntl.h>

void nb_offline_symbolizer_init(struct nb_offline_symbolizer *self, struct nb_arena *arena,
                                const char *const *folders, struct nb_fault_guard *guard)
{
    struct nb_arena own = nb_arena_split(arena, NB_OFFLINE_SYMBOLIZER_MEMORY);
    *self = (struct nb_offline_symbolizer){.debug_files.folders = folders, .guard = guard};
    self->queries = nb_arena_take(&own, NB_NARROW_LIMIT * sizeof(*self->queries));
    nb_string_set_init(&self->ids, &own, own.left / 4, NB_NARROW_LIMIT, 41);
    nb_string_set_init(&self->paths, &own, own.left, NB_NARROW_LIMIT, 128);
}

/* ---- Finding a file ---- */

static void list_file(void *context, const char *path)
{
    struct nb_offline_symbolizer *self = context;
    struct nb_elf elf;
    char hex[2 * NB_BUILD_ID_LIMIT + 1];
    int fd = nb_file_open_regular(AT_FDCWD, path, 0);
    struct nb_build_id id = fd >= 0 ? nb_build_id_of(fd) : (struct nb_build_id){0};
    nb_text_hex(id.bytes, id.size, hex);
    if (id.size > 0 && nb_string_set_find(&self->ids, hex) == NB_NONE &&
        nb_elf_read_symbols(fd, &elf) &&
        nb_string_set_intern(&self->paths, path) == self->ids.count)
        nb_string_set_intern(&self->ids, hex);
    nb_close(&fd);
}

static bool open_debug_file(struct nb_offline_symbolizer *self, const char *hex,
                            struct nb_elf *debug)
{
    struct nb_build_id id;
    if (!nb_build_id_from_hex(hex, &id))
        return false;
    if (nb_debug_file_open_by_id(&self->debug_files, &id, debug))
        return true;
    for (const char *const *it = self->debug_files.folders; !self->has_listed && *it; it++)
        nb_debug_folder_each(*it, list_file, self);
    self->has_listed = true;

    uint32_t found = nb_string_set_find(&self->ids, hex);
    int fd = found == NB_NONE
                 ? -1
                 : nb_file_open_regular(AT_FDCWD, nb_string_set_at(&self->paths, found), 0);
    if (fd >= 0 && nb_elf_read_symbols(fd, debug))
        return true;
    nb_close(&fd);
    return false;
}

/* ---- Naming ---- */

static bool lacks_name(const struct nb_string_table *string_table, struct nb_function function)
{
    const char *name = nb_string_table_at(string_table, function.name);
    const char *file =
        nb_string_table_at(string_table, nb_string_table_file(string_table, function.file)->name);
    return strncmp(name, file, strlen(file)) == 0 && strncmp(name + strlen(file), "+0x", 3) == 0;
}

static void rename_locations(struct nb_offline_symbolizer *self, struct nb_profile *profile,
                             const struct nb_elf *debug, size_t count)
{
    char name[NB_NAME_SIZE];
    nb_queries_sort(self->queries, count);
    nb_symtab_find(debug, self->queries, count);
    for (const struct nb_symbol_query *it = self->queries; it < self->queries + count; it++) {
        if (!it->name_offset ||
            !nb_readable_symbol_name(self->guard, debug, it->name_offset, it->name_limit, name))
            continue;
        uint32_t id = nb_string_set_intern(&profile->string_table->strings, name);
        struct nb_location *location = nb_table_at(&profile->locations, it->tag);
        location->function.name = id == NB_NONE ? location->function.name : (uint16_t)id;
    }
}

void nb_offline_symbolizer_run(void *offline_symbolizer, struct nb_profile *profile, uint32_t first)
{
    struct nb_offline_symbolizer *self = offline_symbolizer;
    const struct nb_string_table *string_table = profile->string_table;
    for (uint32_t id = 0; id < string_table->files.count; id++) {
        const struct nb_code_file *file = nb_string_table_file(string_table, id);
        size_t count = 0;
        for (uint32_t i = first; file->build_id && i < profile->locations.count; i++) {
            const struct nb_location *it = nb_profile_location(profile, i);
            if (it->function.file == id && lacks_name(string_table, it->function))
                self->queries[count++] =
                    (struct nb_symbol_query){file->start + it->offset, .tag = i};
        }
        struct nb_elf debug;
        if (count == 0 ||
            !open_debug_file(self, nb_string_table_at(string_table, file->build_id), &debug))
            continue;
        rename_locations(self, profile, &debug, count);
        nb_close(&debug.fd);
    }
}

bool nb_offline_symbolizer_name(struct nb_offline_symbolizer *self, const char *build_id,
                                uint64_t address, char name[NB_NAME_SIZE])
{
    struct nb_symbol_query query = {.address = address};
    struct nb_elf debug;
    if (!open_debug_file(self, build_id, &debug))
        return false;
    nb_symtab_find(&debug, &query, 1);
    const bool is_named =
        query.name_offset &&
        nb_readable_symbol_name(self->guard, &debug, query.name_offset, query.name_limit, name);
    nb_close(&debug.fd);
    return is_named;
}
