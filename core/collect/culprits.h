/* Finds the processes that use most of the CPU, the memory or the storage. */
#pragma once

#include "incident/incident.h"
#include "process/inventory.h"
#include "sampler/perf_record.h"

/* The CPU time of the busiest processes, as their ticks show it. Start it zeroed. */
struct nb_busy_processes {
    uint64_t all_ns; /* of all processes, listed or not */
    struct nb_busy_process {
        uint64_t ns;
        uint32_t pid;
        char thread[NB_THREAD_NAME_SIZE];
    } of[32];
};

/* When there is no more room, the tick's process takes the place of the least busy. */
void nb_busy_processes_add(struct nb_busy_processes *busy, const struct nb_raw_sample *tick,
                           uint64_t ns);

/* Stores "program", or "program script". `script` may be NULL. */
void nb_name_process(const char *program, const char *script, char *name, size_t capacity);

void nb_culprits_by_cpu(const struct nb_inventory *inventory, const struct nb_busy_processes *busy,
                        uint64_t span_ns, struct nb_culprits *culprits);

/* Reads the sizes of all processes. Leaves out the one with the pid `except`. */
void nb_culprits_by_size(struct nb_inventory *inventory, uint32_t except,
                         struct nb_culprits *culprits);

/* Goes by what each process has read and written since the previous call. */
void nb_culprits_by_io(struct nb_inventory *inventory, struct nb_culprits *culprits);

void nb_culprits_add_listed(struct nb_culprits *culprits, const struct nb_inventory *inventory,
                            const struct nb_listed_process *process, uint32_t amount);
