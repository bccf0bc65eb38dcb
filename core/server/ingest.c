#include "server/ingest.h"

#include "elf/blocks.h"
#include "server/extract.h"
#include "server/object.h"

#include <errno.h>
#include <unistd.h>

bool nb_ingest_symbfile(const struct nb_store *store, struct nb_draft *symbfile,
                        struct nb_entry *entry, bool *placed, struct nb_error *error)
{
    const struct nb_elf file = {.fd = symbfile->fd};
    entry->ranges_size = (uint64_t)lseek(symbfile->fd, 0, SEEK_END);
    if (nb_symbfile_inspect(nb_elf_source(&file), NB_SYMBFILE_LIMIT, &entry->summary, error))
        return nb_store_put(store, entry, symbfile, placed, error);
    errno = entry->summary.is_too_large ? EFBIG : ENODATA;
    return false;
}

static bool find_debug_file(const struct nb_store *store, const char *executable,
                            char path[PATH_MAX])
{
    struct nb_error unused;
    struct nb_object own;
    struct nb_object kept = {.fd = -1};
    if (!nb_object_init(&own, executable, &unused))
        return false;
    struct nb_build_id id = nb_build_id_of(own.fd);
    nb_store_build_path(store, &id, "debuginfo", path);
    bool is_richer = id.size > 0 && nb_object_init(&kept, path, &unused) &&
                     nb_object_richness(&kept) > nb_object_richness(&own);
    nb_object_deinit(&own);
    nb_object_deinit(&kept);
    return is_richer;
}

/* The ELF files go in first: an entry is the sign that nothing more need be sent. */
bool nb_ingest_executable(const struct nb_store *store, const char *executable, const char *debug,
                          struct nb_entry *entry, bool *placed, struct nb_error *error)
{
    char kept[PATH_MAX];
    if (!debug && find_debug_file(store, executable, kept))
        debug = kept;
    struct nb_draft ranges;
    bool ok = nb_draft_init(&ranges, store, error) &&
              nb_extract_apart(executable, debug, ranges.fd, error) &&
              (!debug || nb_store_keep(store, debug, error)) &&
              nb_store_keep(store, executable, error) &&
              nb_ingest_symbfile(store, &ranges, entry, placed, error);
    nb_draft_deinit(&ranges);
    return ok;
}

bool nb_ingest_build(const struct nb_store *store, const struct nb_build_id *id,
                     struct nb_entry *entry, bool *placed, struct nb_error *error)
{
    char debug[PATH_MAX];
    nb_store_build_path(store, id, "debuginfo", debug);
    if (id->size == 0 || access(debug, F_OK) != 0) {
        nb_error_set(error, "the store has nothing of its build; import its debug file");
        errno = ENODATA;
        return false;
    }
    struct nb_draft ranges;
    bool ok = nb_draft_init(&ranges, store, error) &&
              nb_extract_apart(debug, NULL, ranges.fd, error) &&
              nb_ingest_symbfile(store, &ranges, entry, placed, error);
    nb_draft_deinit(&ranges);
    return ok;
}
