/* The symbol store: plain files at the paths that they are served from. Callers own every struct.
 *
 *   a/b/ID/ranges, a/b/ID/metadata.json         by htlhash, as profile-bee keeps them
 *   buildid/HEX/executable, .../debuginfo       by GNU build id, as debuginfod serves them
 *   .builds/HEX/ID                              empty: the entries that a debug file would improve
 *
 * A file is written in .incoming and renamed into place, and an entry exists once its metadata
 * does. Any number of threads and processes may use one symbol store. Failures set errno. */
#pragma once

#include "base/error.h"
#include "elf/file_ids.h"
#include "symbfile/validate.h"

#include <limits.h>

#define NB_SYMBFILE_LIMIT (UINT64_C(4) << 30) /* bytes, after decompression */
#define NB_FILENAME_SIZE 256

struct nb_symbol_store {
    char root[PATH_MAX / 2];
};

/* A file in .incoming, which is being written. */
struct nb_temp_file {
    int fd;
    char path[PATH_MAX];
};

/* What the symbol store knows of one executable. */
struct nb_symbol_entry {
    struct nb_htlhash id;
    struct nb_build_id build_id;     /* if it is known */
    char filename[NB_FILENAME_SIZE]; /* already cleaned by nb_text_clean */
    struct nb_symbfile_summary summary;
    uint64_t ranges_size; /* of the symbfile, in bytes */
};

/* Makes the folder if need be, and removes the temporary files that killed writers have left. */
NB_MUST_CHECK bool nb_symbol_store_init(struct nb_symbol_store *store, const char *folder,
                                        struct nb_error *error);

/* Needs nb_temp_file_deinit even on failure, which removes the file unless it was renamed. */
NB_MUST_CHECK bool nb_temp_file_init(struct nb_temp_file *temp, const struct nb_symbol_store *store,
                                     struct nb_error *error);
void nb_temp_file_deinit(struct nb_temp_file *temp);

/* `name` is "ranges" or "metadata.json"; `kind` is "executable" or "debuginfo". */
void nb_symbol_store_path(const struct nb_symbol_store *store, const struct nb_htlhash *id,
                          const char *name, char path[PATH_MAX]);
void nb_symbol_store_build_path(const struct nb_symbol_store *store, const struct nb_build_id *id,
                                const char *kind, char path[PATH_MAX]);

NB_MUST_CHECK bool nb_symbol_store_find(const struct nb_symbol_store *store,
                                        const struct nb_htlhash *id, struct nb_symbol_entry *entry);
void nb_symbol_store_each(const struct nb_symbol_store *store,
                          void (*visit)(void *context, const struct nb_symbol_entry *entry),
                          void *context);
void nb_symbol_store_each_of_build(
    const struct nb_symbol_store *store, const struct nb_build_id *id,
    void (*visit)(void *context, const struct nb_symbol_entry *entry), void *context);

/* Stores `ranges` as the symbols of `entry`, unless the symbols already there are no poorer. */
NB_MUST_CHECK bool nb_symbol_store_put(const struct nb_symbol_store *store,
                                       const struct nb_symbol_entry *entry,
                                       struct nb_temp_file *ranges, bool *placed,
                                       struct nb_error *error);

/* Copies an ELF file to where debuginfod clients look for it, unless the file there is no poorer.
 * If the new file is now the richest of its build, stores the build id in `improved`. */
NB_MUST_CHECK bool nb_symbol_store_add_elf(const struct nb_symbol_store *store, const char *path,
                                           struct nb_build_id *improved, struct nb_error *error);

/* True if the ELF file is richer than any stored file of its build. */
bool nb_symbol_store_wants_elf(const struct nb_symbol_store *store, const char *path);
