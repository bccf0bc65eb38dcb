/* The address spaces of the profiled processes, as they were at the time of a sample, in an arena.
 *
 * Changes are applied in time order between the samples. A process that was never seen to start is
 * read from /proc when it is first needed, so any process can be evicted to make room: exited
 * processes go first, then the least recently used. */
#pragma once

#include "process/change.h"
#include "process/executables.h"
#include "process/service_names.h"

/* Which new processes are tracked. */
enum nb_follow {
    NB_FOLLOW_NONE,
    NB_FOLLOW_CHILDREN, /* the children of tracked processes */
    NB_FOLLOW_MEMBERS,  /* those that /proc shows in the target; others' files must not stay open */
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
    uint32_t jit_map;        /* its perf map's id among the executables, or NB_NONE */
    uint32_t jit_retry_s;    /* when to look for a missing perf map again */
    struct nb_groups groups; /* inherited from the parent until they have been read */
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
    struct nb_gauge gauge, mapping_gauge; /* an overflow is the eviction of a live process */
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
 * next changes. nb_processes_get falls back to /proc, through any thread `tid` of the process. */
struct nb_process *nb_processes_find(struct nb_processes *table, uint32_t pid);
struct nb_process *nb_processes_get(struct nb_processes *table, uint32_t pid, uint32_t tid);

/* The mapping that holds `address`, or NULL. */
const struct nb_mapping *nb_processes_locate(struct nb_processes *table, struct nb_process *process,
                                             uint64_t address);

/* Returns the process's unit and container, as far as `services` is set to read them. */
struct nb_groups nb_processes_groups(struct nb_processes *table, struct nb_process *process);

/* The name of the script that the process interprets; NULL if there is none, or it is unknown. */
const char *nb_processes_script(struct nb_processes *table, struct nb_process *process);

/* Returns the id of the process's perf map, or NB_NONE. A missing map is retried once a second. */
uint32_t nb_processes_jit_map(struct nb_processes *table, struct nb_process *process,
                              uint64_t now_ns);

/* Call this when the window with bit `pins` has been reported. Removes the processes that have
 * exited, have left the target or should be read again from /proc, and closes unneeded files. */
void nb_processes_sweep(struct nb_processes *table, uint8_t pins);

/* Removes every process. Call this when changes have been lost. */
void nb_processes_forget_all(struct nb_processes *table);
