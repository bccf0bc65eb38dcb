/* --name and --exclude: picks a target's processes by their names. The patterns are borrowed. */
#pragma once

#include "process/process_table.h"

#define NB_PATTERN_LIMIT 16

/* Two lists of globs, which end in NULL. */
struct nb_selection {
    const char *names[NB_PATTERN_LIMIT + 1], *excluded[NB_PATTERN_LIMIT + 1];
};

static inline bool nb_selection_is_on(const struct nb_selection *selection)
{
    return selection->names[0] || selection->excluded[0];
}

/* A process is known by its program, its script, its first thread's name and its pid. `process` is
 * NULL if the table lacks it, and `thread` is the name of the thread `tid`. */
bool nb_selection_has(const struct nb_selection *selection, struct nb_processes *table,
                      struct nb_process *process, uint32_t pid, uint32_t tid, const char *thread);
