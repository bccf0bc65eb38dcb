/* Fills in the table of processes from /proc, where the changes that the kernel reported are not
 * enough. /proc shows the present, but samples lie a little in the past, so each function also
 * looks at the changes that have not been applied yet. `tid` is any thread of the process. */
#pragma once

#include "process/process_table.h"

/* Adds a process to the table. Returns NULL if its mappings at the sample's time cannot be known.
 */
struct nb_process *nb_proc_maps_read(struct nb_processes *table, uint32_t pid, uint32_t tid);

/* Whether every file that the process maps now is in the table, at the same place. If so, the
 * process's mappings are brought up to date. */
bool nb_proc_maps_confirm(struct nb_processes *table, struct nb_process *process);

/* Opens the file of a mapping that is closed, unless that has lately taken too much time.
 */
void nb_proc_maps_reopen(struct nb_processes *table, struct nb_process *process, uint32_t tid,
                         struct nb_mapping closed, uint64_t address);
