#include "ingest.h"

#include "base/log.h"
#include "elf/elf.h"
#include "elf_object.h"
#include "extract.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool validate(const struct nb_temp_file *symbfile, struct nb_symbol_entry *entry,
                     struct nb_error *error)
{
    const struct nb_elf file = {.fd = symbfile->fd};
    entry->ranges_size = (uint64_t)lseek(symbfile->fd, 0, SEEK_END);
    if (nb_symbfile_validate(nb_elf_source(&file), NB_SYMBFILE_LIMIT, &entry->summary, error))
        return true;
    errno = entry->summary.is_too_large ? EFBIG : ENODATA;
    return false;
}

/* ---- From the stored debug file of a build ---- */

static bool fill_from_build(const struct nb_symbol_store *store, struct nb_symbol_entry *entry,
                            bool *placed, struct nb_error *error)
{
    char debug[PATH_MAX];
    struct nb_temp_file ranges;
    nb_symbol_store_build_path(store, &entry->build_id, "debuginfo", debug);
    bool ok = nb_temp_file_init(&ranges, store, error) &&
              nb_extract_in_child(debug, NULL, ranges.fd, error) &&
              validate(&ranges, entry, error) &&
              nb_symbol_store_put(store, entry, &ranges, placed, error);
    nb_temp_file_deinit(&ranges);
    return ok;
}

struct improvement {
    const struct nb_symbol_store *store;
    struct nb_build_id build_id;
    struct nb_htlhash done; /* an entry that is up to date already */
};

static void improve(void *context, const struct nb_symbol_entry *old)
{
    const struct improvement *improvement = context;
    struct nb_error error;
    struct nb_symbol_entry entry = *old;
    entry.build_id = improvement->build_id;
    if (memcmp(&old->id, &improvement->done, sizeof(old->id)) != 0 &&
        !fill_from_build(improvement->store, &entry, &(bool){false}, &error))
        nb_log("cannot improve %s: %s", old->filename, error.message);
}

static void improve_all(struct improvement *improvement)
{
    if (improvement->build_id.size > 0)
        nb_symbol_store_each_of_build(improvement->store, &improvement->build_id, improve,
                                      improvement);
}

/* ---- From a file ---- */

bool nb_ingest_symbfile(const struct nb_symbol_store *store, struct nb_temp_file *symbfile,
                        struct nb_symbol_entry *entry, bool *placed, struct nb_error *error)
{
    char debug[PATH_MAX];
    nb_symbol_store_build_path(store, &entry->build_id, "debuginfo", debug);
    bool knows_build = entry->build_id.size > 0 && access(debug, F_OK) == 0;
    bool has_any = validate(symbfile, entry, error);
    if (!has_any && !(knows_build && entry->summary.is_empty))
        return false;

    struct nb_symbol_entry kept = *entry;
    bool kept_is_placed = false;
    *placed = false;
    if ((knows_build && !fill_from_build(store, &kept, &kept_is_placed, error)) ||
        (has_any && !nb_symbol_store_put(store, entry, symbfile, placed, error)))
        return false;
    if (knows_build && !*placed)
        *entry = kept;
    *placed |= kept_is_placed;
    return true;
}

/* Finds the executable's build id. True if the symbol store has a richer file for it, at `path`. */
static bool find_debug_file(const struct nb_symbol_store *store, const char *executable,
                            struct nb_build_id *id, char path[PATH_MAX])
{
    struct nb_error unused;
    struct nb_object own;
    struct nb_object kept = {.fd = -1};
    if (!nb_object_init(&own, executable, &unused))
        return false;
    *id = nb_build_id_of(own.fd);
    nb_symbol_store_build_path(store, id, "debuginfo", path);
    bool is_richer = id->size > 0 && nb_object_init(&kept, path, &unused) &&
                     nb_object_richness(&kept) > nb_object_richness(&own);
    nb_object_deinit(&own);
    nb_object_deinit(&kept);
    return is_richer;
}

/* The ELF files are stored first, since an entry tells clients that nothing more need be sent. */
bool nb_ingest_executable(const struct nb_symbol_store *store, const char *executable,
                          const char *debug, struct nb_symbol_entry *entry, bool *placed,
                          struct nb_error *error)
{
    char kept[PATH_MAX];
    if (find_debug_file(store, executable, &entry->build_id, kept) && !debug)
        debug = kept;
    struct nb_temp_file ranges;
    struct improvement others = {store, .done = entry->id};
    bool ok = nb_temp_file_init(&ranges, store, error) &&
              nb_extract_in_child(executable, debug, ranges.fd, error) &&
              validate(&ranges, entry, error) &&
              (!debug || nb_symbol_store_add_elf(store, debug, &others.build_id, error)) &&
              nb_symbol_store_add_elf(store, executable, &others.build_id, error) &&
              nb_symbol_store_put(store, entry, &ranges, placed, error);
    nb_temp_file_deinit(&ranges);
    if (ok)
        improve_all(&others);
    return ok;
}

/* Extracts first, as a check: a corrupt debug file, once stored, would keep a valid one out. */
bool nb_ingest_debug_file(const struct nb_symbol_store *store, const char *debug,
                          struct nb_error *error)
{
    if (!nb_symbol_store_wants_elf(store, debug))
        return true;
    struct nb_temp_file unused;
    struct improvement entries = {.store = store};
    bool ok = nb_temp_file_init(&unused, store, error) &&
              nb_extract_in_child(debug, NULL, unused.fd, error) &&
              nb_symbol_store_add_elf(store, debug, &entries.build_id, error);
    nb_temp_file_deinit(&unused);
    if (ok)
        improve_all(&entries);
    return ok;
}
