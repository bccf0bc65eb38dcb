/* Names for frames that were stored without them, from debug files with their build ids. */
#pragma once

#include "os/fault_guard.h"
#include "profile/profile.h"
#include "symbolize/debug_file.h"
#include "symbolize/symbol_lookup.h"

struct nb_late_names {
    struct nb_debug_files debug_files;
    struct nb_guard *guard;
    struct nb_symbol_query *queries;

    /* Every file under the user's folders that has symbols; listed when it is first needed. */
    bool has_listed;
    struct nb_strings ids, paths; /* numbered alike */
};

/* Most of it is touched only for the largest trees. */
#define NB_LATE_NAMES_MEMORY (6 * NB_MIB)

/* Takes NB_LATE_NAMES_MEMORY bytes. `folders` ends in NULL. */
void nb_late_names_init(struct nb_late_names *names, struct nb_arena *arena,
                        const char *const *folders, struct nb_guard *guard);

/* Renames locations in place, from `first` on. The profile no longer finds those by their keys. */
void nb_late_names_give(void *late_names, struct nb_profile *profile, uint32_t first);
