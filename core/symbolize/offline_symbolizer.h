/* Names for frames that were stored without them, from debug files with their build ids. */
#pragma once

#include "os/fault_guard.h"
#include "profile/profile.h"
#include "symbolize/debug_file.h"
#include "symbolize/symbol_lookup.h"

struct nb_offline_symbolizer {
    struct nb_debug_files debug_files;
    struct nb_fault_guard *guard;
    struct nb_symbol_query *queries;

    /* Every file under the user's folders that has symbols; listed when it is first needed. */
    bool has_listed;
    struct nb_string_set ids, paths; /* numbered alike */
};

/* Most of it is touched only for the largest trees. */
#define NB_OFFLINE_SYMBOLIZER_MEMORY (6 * NB_MIB)

/* Takes NB_OFFLINE_SYMBOLIZER_MEMORY bytes. `folders` ends in NULL. */
void nb_offline_symbolizer_init(struct nb_offline_symbolizer *self, struct nb_arena *arena,
                                const char *const *folders, struct nb_fault_guard *guard);

/* Renames locations in place, from `first` on. The profile no longer finds those by their keys. */
void nb_offline_symbolizer_run(void *offline_symbolizer, struct nb_profile *profile,
                               uint32_t first);
