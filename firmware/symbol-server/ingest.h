/* Checks a file, extracts its symbols, and adds it to the symbol store. The caller owns every
 * argument. On failure errno is ENODATA if the file is at fault, EFBIG if it is over a limit,
 * EAGAIN if the extracting process was killed, and otherwise that of the failed write. */
#pragma once

#include "symbol_store.h"

/* The caller sets the ids and the filename in `entry`, and this fills in the rest. `placed` is
 * false if the symbol store already had symbols that were no poorer. A stripped file has few
 * symbols or none, so the stored debug file of the same build is used if it has more. */
NB_MUST_CHECK bool nb_ingest_symbfile(const struct nb_symbol_store *store,
                                      struct nb_temp_file *symbfile, struct nb_symbol_entry *entry,
                                      bool *placed, struct nb_error *error);

/* The same for an ELF file, whose build id is read from the file. `debug` may be NULL. */
NB_MUST_CHECK bool nb_ingest_executable(const struct nb_symbol_store *store, const char *executable,
                                        const char *debug, struct nb_symbol_entry *entry,
                                        bool *placed, struct nb_error *error);

/* A debug file gets no entry. Like an executable, if it is the richest file of its build so far, it
 * improves the entries of that build. */
NB_MUST_CHECK bool nb_ingest_debug_file(const struct nb_symbol_store *store, const char *debug,
                                        struct nb_error *error);
