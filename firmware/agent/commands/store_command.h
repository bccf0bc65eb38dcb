/* The commands that read a store: query, incidents, store list and store verify. They take no lock
 * and no privilege. Their memory is bounded, and becomes resident only as it is used. */
#pragma once

#include "base/fixed_heap.h"
#include "options/command_line.h"
#include "os/output_file.h"
#include "symdb/segment_iterator.h"

struct nb_store_command {
    const struct nb_config *config;
    struct nb_arena arena;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_output_file file;
};

/* Runs any of the commands, and returns the exit status. An incident narrows the config's query. */
int nb_store_command_run(enum nb_action action, struct nb_config *config, struct nb_heaps heaps);

/* In query.c. Adds one side of a diff to a call tree, in an arena of nb_query_side_memory(). */
NB_MUST_CHECK bool nb_query_load_side(const struct nb_diff_side *side,
                                      const char *const *debug_folders, struct nb_arena arena,
                                      struct nb_call_tree *tree, struct nb_error *error);
size_t nb_query_side_memory(void);

/* ---- For the files of these commands. A function with no `error` logs its failures. ---- */

NB_MUST_CHECK bool nb_store_command_open(struct nb_store_command *command, struct nb_error *error);

/* In store_list.c. Writes a table of the partitions. */
void nb_store_list(struct nb_store_command *command, struct nb_writer *writer);

/* In query.c and query_export.c. The first writes the local outputs, and the second sends to the
 * receiver. `*samples` is the number of samples that matched. */
NB_MUST_CHECK bool nb_query_show(struct nb_store_command *command, uint64_t *samples);
NB_MUST_CHECK bool nb_query_export(struct nb_store_command *command, uint64_t *samples);

/* In query_sizes.c. Prints the table of processes, and takes as much memory as nb_query_show. */
NB_MUST_CHECK bool nb_query_sizes(struct nb_store_command *command, uint64_t *rows);

/* In incidents.c. The second narrows a query to the time before the config's incident. */
NB_MUST_CHECK bool nb_incidents_show(struct nb_store_command *command);
NB_MUST_CHECK bool nb_incidents_narrow_query(struct nb_store_command *command,
                                             struct nb_query *query);

/* The bytes that those functions take from the command's arena. */
size_t nb_incidents_memory(void);
#define NB_STORE_LIST_MEMORY NB_MIB
#define NB_QUERY_EXPORT_MEMORY (12 * NB_MIB)
size_t nb_query_show_memory(const struct nb_config *config);
