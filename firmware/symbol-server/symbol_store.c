#include "symbol_store.h"

#include "base/text.h"
#include "elf/elf.h"
#include "elf_object.h"
#include "os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail(struct nb_error *error)
{
    int cause = errno;
    nb_error_set(error, "cannot write to the store: %s", strerror(cause));
    errno = cause;
    return false;
}

/* ---- Paths ---- */

void nb_symbol_store_path(const struct nb_symbol_store *store, const struct nb_htlhash *id,
                          const char *name, char path[PATH_MAX])
{
    char text[NB_HTLHASH_URL_SIZE];
    nb_htlhash_for_url(id, text);
    snprintf(path, PATH_MAX, "%s/%.2s/%.2s/%s/%s", store->root, text, text + 2, text, name);
}

void nb_symbol_store_build_path(const struct nb_symbol_store *store, const struct nb_build_id *id,
                                const char *kind, char path[PATH_MAX])
{
    char text[2 * NB_BUILD_ID_LIMIT + 1];
    nb_text_hex(id->bytes, id->size, text);
    snprintf(path, PATH_MAX, "%s/buildid/%s/%s", store->root, text, kind);
}

static void index_path(const struct nb_symbol_store *store, const struct nb_build_id *id,
                       const char *name, char path[PATH_MAX])
{
    char text[2 * NB_BUILD_ID_LIMIT + 1];
    nb_text_hex(id->bytes, id->size, text);
    snprintf(path, PATH_MAX, "%s/.builds/%s/%s", store->root, text, name);
}

static bool make_parents(const char *path)
{
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return false;
    }
    return true;
}

/* Calls `visit` with the path of each entry of a folder. */
static void each_in(const char *folder, void (*visit)(void *context, const char *path),
                    void *context)
{
    char path[PATH_MAX];
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] != '.' &&
            (size_t)snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name) < sizeof(path))
            visit(context, path);
    }
    if (listing)
        closedir(listing);
}

/* ---- Writing ---- */

/* Locks the whole symbol store. Returns a descriptor whose closing unlocks it, or -1. */
static int lock(const struct nb_symbol_store *store)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/.incoming", store->root);
    mkdir(path, 0777); /* in case someone has removed it */
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX) != 0)
        nb_close(&fd);
    return fd;
}

/* A writer holds a lock on its temporary file, so a file that can be locked has been abandoned. */
static void remove_if_abandoned(void *context, const char *path)
{
    (void)context;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        unlink(path);
    nb_close(&fd);
}

bool nb_symbol_store_init(struct nb_symbol_store *store, const char *folder, struct nb_error *error)
{
    char incoming[PATH_MAX];
    if ((size_t)snprintf(store->root, sizeof(store->root), "%s", folder) >= sizeof(store->root))
        return NB_FAIL(error, "the store's path is too long; choose a shorter one");
    snprintf(incoming, sizeof(incoming), "%s/.incoming/", store->root);
    struct stat status; /* a read-only folder can still be served */
    if (!make_parents(incoming) && (stat(folder, &status) != 0 || !S_ISDIR(status.st_mode)))
        return NB_FAIL(error, "cannot make the store %s: %s; choose another --store-dir", folder,
                       strerror(errno));
    int locked = lock(store);
    each_in(incoming, remove_if_abandoned, NULL);
    nb_close(&locked);
    return true;
}

static bool open_temp_file(struct nb_temp_file *temp, const struct nb_symbol_store *store)
{
    uint64_t name;
    *temp = (struct nb_temp_file){.fd = -1};
    if (getrandom(&name, sizeof(name), 0) != sizeof(name))
        return false;
    snprintf(temp->path, sizeof(temp->path), "%s/.incoming/%jx", store->root, (uintmax_t)name);
    temp->fd = open(temp->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return temp->fd >= 0 && flock(temp->fd, LOCK_EX) == 0;
}

bool nb_temp_file_init(struct nb_temp_file *temp, const struct nb_symbol_store *store,
                       struct nb_error *error)
{
    int locked = lock(store); /* or the new file could be removed before it has its own lock */
    bool opened = open_temp_file(temp, store);
    nb_close(&locked);
    return opened || fail(error);
}

void nb_temp_file_deinit(struct nb_temp_file *temp)
{
    int cause = errno;
    if (temp->fd >= 0)
        unlink(temp->path);
    nb_close(&temp->fd);
    errno = cause;
}

static bool move_into_place(struct nb_temp_file *temp, const char *path)
{
    if (fdatasync(temp->fd) != 0 || !make_parents(path) || rename(temp->path, path) != 0)
        return false;
    nb_close(&temp->fd);
    return true;
}

/* ---- Symbols ---- */

/* The "nanobee" key holds the counts, so that /status need not read every symbfile. */
static bool write_metadata(const struct nb_symbol_entry *entry, int fd)
{
    char id[NB_HTLHASH_URL_SIZE];
    nb_htlhash_for_url(&entry->id, id);
    json_t *metadata = json_pack(
        "{s:i, s:{s:s}, s:{s:s, s:I, s:I, s:I, s:I}}", "version", 1, "symbolFileReferences",
        "dwarfFileID", id, "nanobee", "filename", entry->filename, "ranges_size",
        (json_int_t)entry->ranges_size, "ranges", (json_int_t)entry->summary.ranges, "functions",
        (json_int_t)entry->summary.functions, "lines", (json_int_t)entry->summary.lines);
    char *text = json_dumps(metadata, JSON_COMPACT);
    bool written = text && nb_file_write(fd, text, strlen(text));
    free(text);
    json_decref(metadata);
    return written;
}

static void read_summary(json_t *metadata, int ranges, struct nb_symbol_entry *entry)
{
    const char *filename = "";
    json_int_t size = -1;
    json_int_t counts[3] = {0};
    json_unpack(metadata, "{s:{s:s, s:I, s:I, s:I, s:I}}", "nanobee", "filename", &filename,
                "ranges_size", &size, "ranges", &counts[0], "functions", &counts[1], "lines",
                &counts[2]);
    nb_text_clean(filename, strlen(filename), entry->filename, sizeof(entry->filename));
    entry->summary = (struct nb_symbfile_summary){(uint64_t)counts[0], (uint64_t)counts[1],
                                                  .lines = (uint64_t)counts[2]};

    /* If the sizes differ, the counts are taken anew from the symbfile: either profile-bee wrote
     * the entry, or a writer was killed between replacing the two files. */
    const struct nb_elf file = {.fd = ranges};
    if ((uint64_t)size != entry->ranges_size &&
        !nb_symbfile_validate(nb_elf_source(&file), NB_SYMBFILE_LIMIT, &entry->summary,
                              &(struct nb_error){0}))
        entry->summary = (struct nb_symbfile_summary){0};
}

bool nb_symbol_store_find(const struct nb_symbol_store *store, const struct nb_htlhash *id,
                          struct nb_symbol_entry *entry)
{
    char path[PATH_MAX];
    nb_symbol_store_path(store, id, "metadata.json", path);
    json_t *metadata = json_load_file(path, 0, NULL);
    const char *text;
    struct nb_htlhash owner;
    int ranges = -1;
    if (json_unpack(metadata, "{s:{s:s}}", "symbolFileReferences", "dwarfFileID", &text) == 0 &&
        nb_htlhash_from_url(text, &owner)) {
        nb_symbol_store_path(store, &owner, "ranges", path);
        ranges = open(path, O_RDONLY | O_CLOEXEC);
    }

    struct stat status;
    bool found = ranges >= 0 && fstat(ranges, &status) == 0;
    if (found) {
        *entry = (struct nb_symbol_entry){.id = *id, .ranges_size = (uint64_t)status.st_size};
        read_summary(metadata, ranges, entry);
    }
    nb_close(&ranges);
    json_decref(metadata);
    return found;
}

struct walk {
    const struct nb_symbol_store *store;
    void (*visit)(void *context, const struct nb_symbol_entry *entry);
    void *context;
};

static void visit_entry(void *context, const char *path)
{
    const struct walk *walk = context;
    struct nb_htlhash id;
    struct nb_symbol_entry entry;
    if (nb_htlhash_from_url(nb_text_basename(path), &id) &&
        nb_symbol_store_find(walk->store, &id, &entry))
        walk->visit(walk->context, &entry);
}

static void visit_inner(void *context, const char *path)
{
    if (strlen(nb_text_basename(path)) == 2)
        each_in(path, visit_entry, context);
}

static void visit_outer(void *context, const char *path)
{
    if (strlen(nb_text_basename(path)) == 2)
        each_in(path, visit_inner, context);
}

void nb_symbol_store_each(const struct nb_symbol_store *store,
                          void (*visit)(void *context, const struct nb_symbol_entry *entry),
                          void *context)
{
    each_in(store->root, visit_outer, &(struct walk){store, visit, context});
}

void nb_symbol_store_each_of_build(
    const struct nb_symbol_store *store, const struct nb_build_id *id,
    void (*visit)(void *context, const struct nb_symbol_entry *entry), void *context)
{
    char folder[PATH_MAX];
    index_path(store, id, "", folder);
    each_in(folder, visit_entry, &(struct walk){store, visit, context});
}

static bool add_to_index(const struct nb_symbol_store *store, const struct nb_symbol_entry *entry)
{
    char id[NB_HTLHASH_URL_SIZE];
    char path[PATH_MAX];
    nb_htlhash_for_url(&entry->id, id);
    index_path(store, &entry->build_id, id, path);
    return entry->build_id.size == 0 ||
           (make_parents(path) && (mknod(path, S_IFREG | 0666, 0) == 0 || errno == EEXIST));
}

static bool is_richer(const struct nb_symbfile_summary *a, const struct nb_symbfile_summary *b)
{
    return a->lines != b->lines ? a->lines > b->lines : a->functions > b->functions;
}

bool nb_symbol_store_put(const struct nb_symbol_store *store, const struct nb_symbol_entry *entry,
                         struct nb_temp_file *ranges, bool *placed, struct nb_error *error)
{
    char paths[2][PATH_MAX];
    nb_symbol_store_path(store, &entry->id, "ranges", paths[0]);
    nb_symbol_store_path(store, &entry->id, "metadata.json", paths[1]);
    struct nb_temp_file metadata;
    struct nb_symbol_entry old;
    int locked = -1;
    bool ok = nb_temp_file_init(&metadata, store, error) && write_metadata(entry, metadata.fd) &&
              add_to_index(store, entry) && (locked = lock(store)) >= 0;
    *placed = ok && (!nb_symbol_store_find(store, &entry->id, &old) ||
                     is_richer(&entry->summary, &old.summary));
    if (*placed)
        ok = move_into_place(ranges, paths[0]) && move_into_place(&metadata, paths[1]);
    nb_close(&locked);
    nb_temp_file_deinit(&metadata);
    return ok || fail(error);
}

/* ---- ELF files ---- */

static bool copy(int from, int to)
{
    ssize_t sent;
    for (off_t offset = 0; (sent = sendfile(to, from, &offset, 64 * NB_MIB)) > 0;)
        continue;
    return sent == 0;
}

/* True if there is no usable ELF file at `path`, or if that file is poorer than `richness`. */
static bool is_wanted(const char *path, enum nb_richness richness)
{
    struct nb_object old;
    if (!nb_object_init(&old, path, &(struct nb_error){0}))
        return true;
    bool is_poorer = nb_object_richness(&old) < richness;
    nb_object_deinit(&old);
    return is_poorer;
}

static bool copy_as(const struct nb_symbol_store *store, const struct nb_object *object,
                    const char *kind, enum nb_richness richness, struct nb_error *error)
{
    char path[PATH_MAX];
    struct nb_build_id id = nb_build_id_of(object->fd);
    nb_symbol_store_build_path(store, &id, kind, path);
    if (id.size == 0 || !is_wanted(path, richness))
        return true;
    struct nb_temp_file temp;
    int locked = -1;
    bool ok = nb_temp_file_init(&temp, store, error) && copy(object->fd, temp.fd) &&
              (locked = lock(store)) >= 0 &&
              (!is_wanted(path, richness) || move_into_place(&temp, path));
    nb_close(&locked);
    nb_temp_file_deinit(&temp);
    return ok || fail(error);
}

static bool wants(const struct nb_symbol_store *store, const struct nb_object *object)
{
    char path[PATH_MAX];
    struct nb_build_id id = nb_build_id_of(object->fd);
    nb_symbol_store_build_path(store, &id, "debuginfo", path);
    return id.size > 0 && is_wanted(path, nb_object_richness(object));
}

bool nb_symbol_store_wants_elf(const struct nb_symbol_store *store, const char *path)
{
    struct nb_object object;
    bool is_richest = nb_object_init(&object, path, &(struct nb_error){0}) && wants(store, &object);
    nb_object_deinit(&object);
    return is_richest;
}

bool nb_symbol_store_add_elf(const struct nb_symbol_store *store, const char *path,
                             struct nb_build_id *improved, struct nb_error *error)
{
    struct nb_object object;
    if (!nb_object_init(&object, path, error))
        return false;
    if (wants(store, &object))
        *improved = nb_build_id_of(object.fd);
    bool ok = copy_as(store, &object, "debuginfo", nb_object_richness(&object), error) &&
              (!nb_object_has_code(&object) ||
               copy_as(store, &object, "executable", NB_RICHNESS_EXPORTS, error));
    int cause = errno;
    nb_object_deinit(&object);
    errno = cause;
    return ok;
}
