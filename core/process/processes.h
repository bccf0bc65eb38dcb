/* The address spaces of the profiled processes, as they were at the time of a sample, in an arena.
 *
 * Changes are applied in time order between the samples. A process that was never seen to start is
 * read from /proc when it is first needed. */
#pragma once

#include "process/process_table.h"

/* Takes all of the arena, and holds at most `file_limit` descriptors. */
void nb_processes_init(struct nb_processes *table, struct nb_arena *arena, uint32_t file_limit,
                       enum nb_follow follow, struct nb_members members,
                       struct nb_services services, struct nb_unread_changes unread);
void nb_processes_deinit(struct nb_processes *table);

/* Returns whether the change concerned a process that is tracked. */
bool nb_processes_apply(struct nb_processes *table, const struct nb_change *change);

/* These return NULL for an unknown process, and otherwise a pointer that is valid until the table
 * next changes. nb_processes_get falls back to /proc, through any thread `tid` of the process. */
struct nb_process *nb_processes_find(struct nb_processes *table, uint32_t pid);
struct nb_process *nb_processes_get(struct nb_processes *table, uint32_t pid, uint32_t tid);

/* For a sample from the last gap: returns the process only if it has kept its files throughout. */
struct nb_process *nb_processes_find_in_gap(struct nb_processes *table, uint32_t pid);

/* Returns the mapping that holds `address`; or NULL if there is none, or no room for its file. A
 * closed file is opened through the thread `tid`, which may evict another process. */
const struct nb_mapping *nb_processes_locate(struct nb_processes *table, struct nb_process *process,
                                             uint32_t tid, uint64_t address);

/* Returns the process's unit and container, as far as `services` is set to read them. */
struct nb_groups nb_processes_groups(struct nb_processes *table, struct nb_process *process);

/* The name of the script that the process interprets; NULL if there is none, or it is unknown. */
const char *nb_processes_script(struct nb_processes *table, struct nb_process *process);

/* Looks once more for the perf maps that are missing, since some are written only at exit. */
void nb_processes_find_jit_maps(struct nb_processes *table);

/* Returns the id of the process's perf map, or NB_NONE. An empty file stands in for a missing map,
 * which is looked for once a second. */
uint32_t nb_processes_jit_map(struct nb_processes *table, struct nb_process *process,
                              uint64_t now_ns);

/* Says whether the pid belongs to the target now. */
enum nb_membership nb_processes_membership(const struct nb_processes *table, uint32_t pid);

/* Call this when the window with bit `pins` has been reported. Removes the processes that have
 * exited, have left the target or should be read again from /proc, and closes unneeded files. */
void nb_processes_sweep(struct nb_processes *table, uint8_t pins);

/* Call this when changes have been lost. Each process is checked against /proc before its
 * next use. */
void nb_processes_note_gap(struct nb_processes *table);
