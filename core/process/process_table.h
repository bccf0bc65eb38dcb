/* The table of processes, their mappings and their files, in an arena; and what gives way when it
 * is full. processes.h has the interface for other modules.
 *
 * A process can be read again from /proc, and a file can be opened again through a process that
 * maps it, so either can be evicted. Exited processes go first. */
#pragma once

#include "process/change.h"
#include "process/executables.h"
#include "process/perf_map_file.h"
#include "process/service_names.h"

/* Which new processes are tracked. */
enum nb_follow {
    NB_FOLLOW_NONE,
    NB_FOLLOW_CHILDREN, /* the children of tracked processes */
    NB_FOLLOW_MEMBERS,  /* those that /proc shows in the target; others' files must not stay open */
};

/* From this value on, a mapping's executable says that its file has no place in the table
 * for now. */
#define NB_CLOSED_FILE (UINT32_C(1) << 31)

/* Returns such a value. It has the low bits of the inode, to tell the file from another. */
static inline uint32_t nb_closed_file(uint64_t inode)
{
    return NB_CLOSED_FILE | ((uint32_t)inode & (NB_CLOSED_FILE / 2 - 1));
}

struct nb_mapping {
    uint64_t start, end, offset;
    uint32_t executable; /* NB_NONE for anonymous memory; or an nb_closed_file */
    uint32_t next;
};

/* As an anonymous mapping's offset: it is the kernel's page for uprobes. */
#define NB_PROBE_PAGE_OFFSET 1

static inline bool nb_mapping_is_probe_page(const struct nb_mapping *mapping)
{
    return mapping->executable == NB_NONE && mapping->offset == NB_PROBE_PAGE_OFFSET;
}

static inline bool nb_mapping_is_open(const struct nb_mapping *mapping)
{
    return mapping->executable < NB_CLOSED_FILE;
}

static inline bool nb_mapping_is_closed(const struct nb_mapping *mapping)
{
    return !nb_mapping_is_open(mapping) && mapping->executable != NB_NONE;
}

struct nb_process {
    uint32_t pid; /* 0 while unused */
    uint32_t mappings;
    uint32_t program; /* its executable, or NB_NONE */
    uint32_t jit_map; /* its perf map's id among the executables, or NB_NONE */
    struct nb_jit_map_owner jit_owner;
    uint32_t jit_retry_s;    /* when to look for a missing perf map again */
    struct nb_groups groups; /* inherited from the parent until they have been read */
    uint16_t script;         /* in the services' names, or NB_SERVICE_NONE */
    bool knows_groups, knows_script;
    uint8_t name_matches; /* for selection.c; 0 until it has read the first thread's name */
    bool exited;
    bool has_jit_map;  /* otherwise the entry `jit_map` is an empty file for now */
    bool in_exec;      /* its registers may still be those of the old program */
    bool incomplete;   /* a mapping found no room */
    bool has_remapped; /* it has been seen to map something where a file was */
    enum __attribute__((packed)) {
        NB_AFTER_GAP,   /* it was added after the last gap in the changes */
        NB_BEFORE_GAP,  /* it may have changed in that gap */
        NB_THROUGH_GAP, /* /proc showed the same files after that gap as before it */
    } known;
    uint64_t last_used;
};

struct nb_processes {
    struct nb_executables executables;
    struct nb_services services;
    struct nb_process *entries; /* those from gauge.peak on have never been used */
    struct nb_mapping *mappings;
    uint32_t count, mapping_count;
    uint32_t free_mappings;
    struct nb_gauge gauge, mapping_gauge; /* an overflow is the eviction of a live process */
    uint64_t uses;
    uint64_t reopen_due_ns; /* the state of the rate limiter for opening closed files */
    enum nb_follow follow;
    struct nb_members members;
    struct nb_unread_changes unread;
};

/* The most files that a table in an arena of this size holds open. */
uint32_t nb_process_table_file_capacity(size_t size);

/* Takes all of the arena, and holds at most `file_limit` descriptors. */
void nb_process_table_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit);

/* Returns the entry with this pid, or NULL. */
struct nb_process *nb_process_table_find(struct nb_processes *table, uint32_t pid);

/* Adds a process with no mappings, in place of any that has its pid. */
struct nb_process *nb_process_table_add(struct nb_processes *table, uint32_t pid);

/* These remove a process, which may be NULL. Use the second for one that may still be a target. */
void nb_process_table_remove(struct nb_processes *table, struct nb_process *process);
void nb_process_table_evict(struct nb_processes *table, struct nb_process *process);

/* Does nothing if the process has a program already. */
void nb_process_table_set_program(struct nb_processes *table, struct nb_process *process,
                                  uint32_t executable);

/* Adds a mapping, which must overlap none of the process's others. */
void nb_process_table_insert(struct nb_processes *table, struct nb_process *process,
                             struct nb_mapping mapping);

/* Removes a range from the process's mappings. Returns whether a file was mapped there. */
bool nb_process_table_unmap(struct nb_processes *table, struct nb_process *process, uint64_t start,
                            uint64_t end);

/* Opens the file of `map`, through the thread `tid`, and adds its mapping in place of any that it
 * overlaps. If there is no room for the file, and without `may_evict`, the file stays closed.
 * Returns the mapping's executable. */
uint32_t nb_process_table_map(struct nb_processes *table, struct nb_process *process, uint32_t tid,
                              const struct nb_map *map, uint64_t time_ns, bool may_evict);

/* The mapping that holds `address`, or NULL. */
const struct nb_mapping *nb_process_table_locate(struct nb_processes *table,
                                                 struct nb_process *process, uint64_t address);
