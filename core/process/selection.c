#include "process/selection.h"

#include "process/processes.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* The bytes of a thread's name that the kernel keeps. */
#define THREAD_NAME_LENGTH 15

enum {
    IS_NAMED = 1,
    IS_EXCLUDED = 2,
    WAS_READ = 4,
};

static bool is_listed(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++) {
        if (fnmatch(*patterns, name, 0) == 0 || strcmp(*patterns, name) == 0 ||
            (strlen(name) == THREAD_NAME_LENGTH &&
             strncmp(*patterns, name, THREAD_NAME_LENGTH) == 0))
            return true;
    }
    return false;
}

static uint8_t matches_of(const struct nb_selection *selection, const char *name)
{
    return !name || !name[0] ? 0
                             : (is_listed(selection->names, name) ? IS_NAMED : 0) |
                                   (is_listed(selection->excluded, name) ? IS_EXCLUDED : 0);
}

/* The first thread's name is read once for all the others. */
static uint8_t matches_of_first_thread(const struct nb_selection *selection,
                                       struct nb_process *process, uint32_t pid)
{
    char name[THREAD_NAME_LENGTH + 2];
    if (process && process->name_matches)
        return process->name_matches;
    nb_procfs_thread_name(pid, name, sizeof(name));
    const uint8_t matches = matches_of(selection, name) | WAS_READ;
    if (process)
        process->name_matches = matches;
    return matches;
}

bool nb_selection_has(const struct nb_selection *selection, struct nb_processes *table,
                      struct nb_process *process, uint32_t pid, uint32_t tid, const char *thread)
{
    char number[12];
    snprintf(number, sizeof(number), "%u", pid);
    uint8_t matches = tid == pid ? matches_of(selection, thread)
                                 : matches_of_first_thread(selection, process, pid);
    for (const char *const *it = selection->excluded; *it; it++)
        matches |= strcmp(*it, number) == 0 ? IS_EXCLUDED : 0;
    if (process && process->program != NB_NONE)
        matches |= matches_of(selection, table->executables.entries[process->program].name) |
                   matches_of(selection, nb_processes_script(table, process));
    return (matches & IS_NAMED || !selection->names[0]) && !(matches & IS_EXCLUDED);
}
