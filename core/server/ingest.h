/* Taking a file into the store. On failure errno is ENODATA if the file is at fault, EFBIG if it is
 * over a limit, and otherwise the store's own. */
#pragma once

#include "server/store.h"

/* With `entry->id` and `entry->filename` set; it is completed. `placed` is false if the store had
 * symbols that were no poorer. */
NB_MUST_CHECK bool nb_ingest_symbfile(const struct nb_store *store, struct nb_draft *symbfile,
                                      struct nb_entry *entry, bool *placed, struct nb_error *error);

/* Likewise. With no `debug` file, one with the same build id in the store will do. */
NB_MUST_CHECK bool nb_ingest_executable(const struct nb_store *store, const char *executable,
                                        const char *debug, struct nb_entry *entry, bool *placed,
                                        struct nb_error *error);

/* Likewise, with nothing but what the store holds of that build. */
NB_MUST_CHECK bool nb_ingest_build(const struct nb_store *store, const struct nb_build_id *id,
                                   struct nb_entry *entry, bool *placed, struct nb_error *error);
