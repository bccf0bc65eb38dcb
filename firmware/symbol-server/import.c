#include "import.h"

#include "base/log.h"
#include "base/text.h"
#include "elf_object.h"
#include "ingest.h"
#include "list.h"
#include "os/file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define BAR_WIDTH 24

struct elf_file {
    char *path;
    struct nb_htlhash id;
    struct nb_build_id build_id;
    enum nb_richness richness;
    bool has_code;
    char *debuglink; /* the name in its .gnu_debuglink, or NULL */
    uint32_t debuglink_crc;
};

struct import {
    const struct nb_symbol_store *store;
    NB_LIST(struct elf_file) files;
    size_t stored, paired, already_stored, without_symbols, debug_only;
    bool failed;
};

static void show_progress(const char *verb, size_t done, size_t all, const char *path)
{
    char line[96];
    char name[28];
    const char *base = nb_text_basename(path);
    int filled = all ? (int)(BAR_WIDTH * done / all) : 0;
    nb_text_clean(base, strlen(base), name, sizeof(name));
    snprintf(line, sizeof(line), "%s [%-*.*s] %zu %s", verb, BAR_WIDTH, filled,
             "########################", done, name);
    if (isatty(STDERR_FILENO))
        nb_log_status(STDERR_FILENO, line);
}

/* ---- Finding the files ---- */

/* Skips a file that is not a program. That is an error only if the user gave
 * its path (`is_named`). */
static void add_file(struct import *import, const char *path, bool is_named)
{
    struct nb_error error;
    struct nb_object object;
    struct nb_htlhash id;
    if (!nb_object_init(&object, path, &error)) {
        if (is_named || object.is_corrupt)
            nb_log("%s: %s", path, error.message);
        import->failed |= is_named;
        return;
    }
    if (nb_htlhash_of(object.fd, &id)) {
        GElf_Word crc = 0;
        const char *debuglink = dwelf_elf_gnu_debuglink(object.elf, &crc);
        NB_APPEND(import->files) =
            (struct elf_file){nb_check_alloc(strdup(path)),
                              id,
                              nb_build_id_of(object.fd),
                              nb_object_richness(&object),
                              nb_object_has_code(&object),
                              debuglink ? nb_check_alloc(strdup(debuglink)) : NULL,
                              crc};
        show_progress("finding", import->files.count, 0, path);
    }
    nb_object_deinit(&object);
}

/* Links inside a tree are not followed: an image's absolute links would lead to the host. */
static void walk(struct import *import, char *const paths[])
{
    FTS *tree = nb_check_alloc(fts_open(paths, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL));
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        int cause = entry->fts_info == FTS_F ? (access(entry->fts_path, R_OK) == 0 ? 0 : errno)
                    : entry->fts_info == FTS_SLNONE ? ENOENT
                                                    : entry->fts_errno;
        if (cause)
            nb_log("cannot read %s: %s", entry->fts_path, strerror(cause));
        else if (entry->fts_info == FTS_F)
            add_file(import, entry->fts_path, entry->fts_level == FTS_ROOTLEVEL);
        import->failed |= cause != 0;
    }
    fts_close(tree);
}

/* ---- Pairing programs with debug files ---- */

static bool has_crc(const char *path, uint32_t wanted)
{
    struct nb_object object;
    if (!nb_object_init(&object, path, &(struct nb_error){0}))
        return false;
    uint8_t buffer[64 * NB_KIB];
    uLong crc = 0;
    for (size_t at = 0, size; (size = nb_file_read_at(object.fd, at, buffer, sizeof(buffer)));
         at += size)
        crc = crc32(crc, buffer, (uInt)size);
    nb_object_deinit(&object);
    return crc == wanted;
}

static bool describes(const struct elf_file *debug, const struct elf_file *file)
{
    if (file->build_id.size > 0)
        return memcmp(&debug->build_id, &file->build_id, sizeof(file->build_id)) == 0;
    return file->debuglink && strcmp(nb_text_basename(debug->path), file->debuglink) == 0 &&
           has_crc(debug->path, file->debuglink_crc);
}

/* Returns the path of the richest debug file for `file`; NULL if none is richer than `file`. */
static const char *debug_file_of(const struct import *import, const struct elf_file *file)
{
    const struct elf_file *best = file;
    for (size_t i = 0; i < import->files.count; i++) {
        const struct elf_file *other = &import->files.items[i];
        if (other->richness > best->richness && describes(other, file))
            best = other;
    }
    return best == file ? NULL : best->path;
}

/* ---- Storing the files ---- */

static void store_file(struct import *import, const struct elf_file *file)
{
    struct nb_error error;
    struct nb_symbol_entry entry = {.id = file->id};
    const char *name = nb_text_basename(file->path);
    const char *debug = debug_file_of(import, file);
    bool placed = false;
    nb_text_clean(name, strlen(name), entry.filename, sizeof(entry.filename));
    if (file->has_code
            ? nb_ingest_executable(import->store, file->path, debug, &entry, &placed, &error)
            : nb_ingest_debug_file(import->store, file->path, &error)) {
        import->stored += placed;
        import->paired += placed && debug;
        import->debug_only += !file->has_code;
        import->already_stored += file->has_code && !placed;
        return;
    }
    import->without_symbols += errno == ENODATA;
    import->failed |= errno != ENODATA;
    nb_log("%s: %s", file->path, error.message);
}

/* Programs sort before debug files, since storing a program also stores its debug file. */
static int by_id(const void *left, const void *right)
{
    const struct elf_file *a = left;
    const struct elf_file *b = right;
    int order = a->has_code != b->has_code ? b->has_code - a->has_code
                                           : memcmp(&a->id, &b->id, sizeof(a->id));
    return order ? order : strcmp(a->path, b->path);
}

bool nb_import(const struct nb_symbol_store *store, char *const paths[])
{
    struct import import = {.store = store};
    walk(&import, paths);
    NB_SORT(import.files, by_id);
    for (size_t i = 0; i < import.files.count; i++) {
        const struct elf_file *file = &import.files.items[i];
        show_progress("storing", i, import.files.count, file->path);
        if (i == 0 || memcmp(&file->id, &file[-1].id, sizeof(file->id)) != 0)
            store_file(&import, file);
    }
    nb_log("%zu ELF files: %zu stored, %zu of them with a debug file; %zu known already; %zu "
           "debug files; %zu without usable symbols",
           import.files.count, import.stored, import.paired, import.already_stored,
           import.debug_only, import.without_symbols);

    for (size_t i = 0; i < import.files.count; i++) {
        free(import.files.items[i].path);
        free(import.files.items[i].debuglink);
    }
    free(import.files.items);
    return !import.failed;
}
