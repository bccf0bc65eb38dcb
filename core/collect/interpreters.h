/* The processes that run an interpreter, in a table in an arena. The kernel is told about each, so
 * that it sends the interpreter's frames with the process's samples.
 *
 * A process is found when it maps a file that is likely to be an interpreter, and otherwise when
 * one of its stacks first has a frame in the interpreter's binary. */
#pragma once

#include "process/processes.h"
#include "sampler/sampler.h"
#include "unwind/interpreter.h"

struct nb_interpreted_process {
    uint32_t pid;        /* 0 while the entry is unused */
    uint32_t kernel_pid; /* in the initial pid namespace; 0 until the kernel has been told */
    uint64_t inode;      /* of the interpreter's binary */
    uint64_t last_used;
    bool may_be_stale; /* an exec may have been missed */
    struct nb_runtime runtime;
};

struct nb_interpreters {
    struct nb_interpreted_process *entries; /* those from gauge.peak on have never been used */
    struct nb_gauge
        gauge; /* an overflow is the eviction of a live process; a capacity of 0 means off */
    uint64_t uses;
    struct nb_processes *processes;
    const struct nb_programs *programs;
    bool knows_kernel_pids; /* the agent runs in the initial pid namespace */
    const char *problem;    /* why no process's frames can be read; or NULL */
    const char *logged[4];  /* the problems that have been logged */
};

/* Returns the arena's bytes for a table beside a kernel's map of `map_capacity` entries. */
size_t nb_interpreters_size(uint32_t map_capacity);

/* With an empty arena, nothing is looked for. */
void nb_interpreters_init(struct nb_interpreters *table, struct nb_arena *arena,
                          struct nb_processes *processes, const struct nb_sampler *sampler);

/* Returns whether the file is an interpreter's binary, and fills `runtime` if it is. */
NB_MUST_CHECK bool nb_interpreters_recognize(const struct nb_elf *elf, const char *file_name,
                                             struct nb_runtime *runtime);

/* Returns the entry of a sample's process, or NULL. */
struct nb_interpreted_process *nb_interpreters_find(struct nb_interpreters *table,
                                                    const struct nb_raw_sample *sample);

/* Adds the process if the mapping's file is an interpreter. This is quick for a file seen before.
 */
void nb_interpreters_inspect(struct nb_interpreters *table, uint32_t pid,
                             const struct nb_mapping *mapping);

/* Inspects all of a process's files. `process` may be NULL. */
void nb_interpreters_inspect_all(struct nb_interpreters *table, const struct nb_process *process);

/* Follows a change that the table of processes has just applied. */
void nb_interpreters_apply(struct nb_interpreters *table, const struct nb_change *change);

/* After changes have been lost, has each process checked again when it is next sampled. */
void nb_interpreters_note_gap(struct nb_interpreters *table);

/* Whether a file's name suggests an interpreter, in a process that is not known to have one. */
bool nb_interpreters_would_inspect(const struct nb_interpreters *table, uint32_t pid,
                                   const char *path);
