/* A compact copy of the files that processes have mapped as code, in an arena.
 *
 * A process that crashes is gone before its stack is read, and the table of processes may never
 * have had it. This copy has what is needed to open its files by their paths. */
#pragma once

#include "process/processes.h"

/* Is told of each file as it is archived. */
struct nb_file_visitor {
    void (*visit)(void *context, uint32_t pid, const char *path);
    void *context;
};

/* One process's mappings. */
struct nb_mapping_run {
    uint32_t read_s; /* a steady time, just after they were read */
    uint16_t first, count : 15;
    bool is_stale : 1; /* the process has mapped other files since */
};

struct nb_archived_mappings {
    struct nb_archived_mapping *entries;
    uint32_t count;
    struct nb_gauge gauge;
    struct nb_string_set files; /* each is "DEVICE INODE PATH" */
    struct nb_file_visitor visitor;
};

/* Takes all of the arena. An archive that is left zeroed keeps nothing. */
void nb_archived_mappings_init(struct nb_archived_mappings *archive, struct nb_arena *arena,
                               struct nb_file_visitor visitor);

/* Reads a process's mappings from /proc, and keeps as many as fit. */
struct nb_mapping_run nb_archived_mappings_add(struct nb_archived_mappings *archive, uint32_t pid);

/* Every later run then starts `run.count` places earlier. */
void nb_archived_mappings_remove(struct nb_archived_mappings *archive, struct nb_mapping_run run);

/* Frees the room of the files that no mapping has any more. */
void nb_archived_mappings_compact(struct nb_archived_mappings *archive);

/* Gives the table of processes what it lacks of a process that has gone. */
void nb_archived_mappings_restore(const struct nb_archived_mappings *archive,
                                  struct nb_mapping_run run, struct nb_processes *table,
                                  uint32_t pid);
