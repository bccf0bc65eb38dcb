/* Names the frames that were stored without names, from debug files with matching build ids. */
#pragma once

#include "os/fault_guard.h"
#include "profile/profile.h"
#include "symbolize/debug_file.h"
#include "symbolize/symbol_lookup.h"

struct nb_offline_symbolizer {
    struct nb_debug_files debug_files;
    struct nb_fault_guard *guard;
    struct nb_symbol_query *queries;

    /* An index of the files with symbols under the user's folders, built on first use. */
    bool has_listed;
    struct nb_string_set ids, paths; /* ids[i] is the build id of the file at paths[i] */
};

/* Most of these pages are touched only for the largest folders and profiles. */
#define NB_OFFLINE_SYMBOLIZER_MEMORY (6 * NB_MIB)

/* Takes NB_OFFLINE_SYMBOLIZER_MEMORY bytes. `folders` ends in NULL. */
void nb_offline_symbolizer_init(struct nb_offline_symbolizer *self, struct nb_arena *arena,
                                const char *const *folders, struct nb_fault_guard *guard);

/* Renames the locations from id `first` on, in place. They can then no longer be found by key. */
void nb_offline_symbolizer_run(void *offline_symbolizer, struct nb_profile *profile,
                               uint32_t first);

/* Names one ELF address in the file with this build id, which is in hex. */
NB_MUST_CHECK bool nb_offline_symbolizer_name(struct nb_offline_symbolizer *self,
                                              const char *build_id, uint64_t address,
                                              char name[NB_NAME_SIZE]);
