/* The address spaces of the processes being profiled, as they were at the time of a sample.
 *
 * Changes are applied in time order between the samples. A process that was never seen to start is
 * read from /proc when it is first needed, so any process can be forgotten to make room: the exited
 * go first, then the least recently used. */
#pragma once

#include "process/change.h"
#include "process/executables.h"
#include "process/services.h"

/* Which new processes are worth keeping track of. */
enum nb_follow {
    NB_FOLLOW_NONE,
    NB_FOLLOW_CHILDREN, /* of those already known */
    NB_FOLLOW_MEMBERS,  /* as /proc tells; others' files must not be held open */
};

struct nb_mapping {
    uint64_t start, end, offset;
    uint32_t executable; /* NB_NONE for anonymous memory */
    uint32_t next;
};

struct nb_process {
    uint32_t pid; /* 0 while unused */
    uint32_t mappings;
    uint32_t program;        /* its executable, or NB_NONE */
    uint32_t jit_map;        /* among the executables, or NB_NONE */
    uint32_t jit_retry_s;    /* when it may next be looked for */
    struct nb_groups groups; /* if they are known; until then, its parent's */
    uint16_t script;         /* in the services' names, or NB_SERVICE_NONE */
    bool knows_groups, knows_script;
    bool exited;
    bool in_exec;    /* its registers may still be those of the old program */
    bool incomplete; /* a mapping found no room */
    uint64_t last_used;
};

struct nb_processes {
    struct nb_executables executables;
    struct nb_services services;
    struct nb_process *entries;
    struct nb_mapping *mappings;
    uint32_t count, mapping_count;
    uint32_t free_mappings;
    struct nb_gauge gauge, mapping_gauge; /* an overflow is a live process forgotten */
    uint64_t uses;
    enum nb_follow follow;
    struct nb_members members;
    struct nb_unread_changes unread;
};

/* The most files that a table in an arena of this size holds open. */
uint32_t nb_processes_file_capacity(size_t size);

/* Takes all of the arena, and holds at most `file_limit` descriptors. */
void nb_processes_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit,
                       enum nb_follow follow, struct nb_members members,
                       struct nb_services services, struct nb_unread_changes unread);
void nb_processes_deinit(struct nb_processes *table);

void nb_processes_apply(struct nb_processes *table, const struct nb_change *change);

/* These return NULL for an unknown process, and otherwise a pointer that is valid until the table
 * next changes. `get` tries /proc, through any one thread of the process. */
struct nb_process *nb_processes_find(struct nb_processes *table, uint32_t pid);
struct nb_process *nb_processes_get(struct nb_processes *table, uint32_t pid, uint32_t tid);

/* The mapping that holds `address`, or NULL. */
const struct nb_mapping *nb_processes_locate(struct nb_processes *table, struct nb_process *process,
                                             uint64_t address);

/* Its unit and its container, as far as `services` reads them. */
struct nb_groups nb_processes_groups(struct nb_processes *table, struct nb_process *process);

/* The name of the script that the process interprets; NULL if there is none, or it is unknown. */
const char *nb_processes_script(struct nb_processes *table, struct nb_process *process);

/* The entry for the process's perf map, or NB_NONE. A missing one is looked for once a second. */
uint32_t nb_processes_jit_map(struct nb_processes *table, struct nb_process *process,
                              uint64_t now_ns);

/* For when the window with bit `pins` has been reported: forgets the processes that have exited,
 * have left the target, or that /proc would now describe better, and closes the files that nothing
 * needs any more. */
void nb_processes_sweep(struct nb_processes *table, uint8_t pins);

/* For when changes were lost. */
void nb_processes_forget_all(struct nb_processes *table);
