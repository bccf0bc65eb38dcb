/* Taking a file into the store. On failure errno is ENODATA if the file is at fault, EFBIG if it is
 * over a limit, EAGAIN if its reader was killed, and otherwise the store's own. */
#pragma once

#include "store.h"

/* With the entry's ids and filename set; it is completed. `placed` is false if the store had
 * symbols that were no poorer. A stripped file has little to tell, or nothing, so the store's debug
 * file of that build is used where it has more. */
NB_MUST_CHECK bool nb_ingest_symbfile(const struct nb_symbol_store *store,
                                      struct nb_temp_file *symbfile, struct nb_symbol_entry *entry,
                                      bool *placed, struct nb_error *error);

/* Likewise; the build id is the file's own, and `debug` may be NULL. */
NB_MUST_CHECK bool nb_ingest_executable(const struct nb_symbol_store *store, const char *executable,
                                        const char *debug, struct nb_symbol_entry *entry,
                                        bool *placed, struct nb_error *error);

/* It gets no entry. Like an executable, it improves those of its build if it is the richest yet. */
NB_MUST_CHECK bool nb_ingest_debug_file(const struct nb_symbol_store *store, const char *debug,
                                        struct nb_error *error);
