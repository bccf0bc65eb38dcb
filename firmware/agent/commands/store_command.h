/* The commands that read a store: query, symbolize, incidents, store list and store verify. They
 * take no lock and no privilege. Their memory is bounded, and becomes resident only as it is used.
 */
#pragma once

#include "base/fixed_heap.h"
#include "options/command_line.h"
#include "os/output_file.h"
#include "query/source_lines.h"
#include "symbolize/offline_symbolizer.h"

struct nb_store_command {
    const struct nb_config *config;
    struct nb_arena arena;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_output_file file;

    /* The scan's loader names frames from --debug-dir, and is narrowed by the config's criteria. */
    struct nb_scan *scan;
    struct nb_offline_symbolizer symbolizer;
    struct nb_fault_guard guard;
    struct nb_narrowing *narrowing;
    struct nb_stack_cache *caches; /* two */
    uint32_t event_hash;           /* of the name of the last event that a scan has met */
    bool has_other_events;
    struct nb_source_lines *lines; /* for symbolize; otherwise NULL */
    struct nb_scan_visitor visitor;

    /* From the newest segment in which a scan has found samples. */
    char title[128];
    uint64_t period_ns;
};

/* Runs any of the commands, and returns the exit status. An incident narrows the config's query. */
int nb_store_command_run(enum nb_action action, struct nb_config *config, struct nb_heaps heaps);

/* What is known of a side of a diff, beside its call tree. Each field is 0 if it is unknown. */
struct nb_side_facts {
    uint64_t period_ns; /* that one CPU sample stands for */
    uint64_t recorded_ms;
};

/* In query_show.c. Adds one side of a diff to a call tree, in an arena of
 * nb_store_command_memory(). */
NB_MUST_CHECK bool nb_query_load_side(const struct nb_config *config, size_t index,
                                      struct nb_arena arena, struct nb_call_tree *tree,
                                      struct nb_side_facts *facts, struct nb_error *error);

/* ---- For the files of these commands. A function with no `error` logs its failures. ---- */

/* Opens the config's store. Needs nb_store_command_close, unless it fails. */
size_t nb_store_command_memory(void);
NB_MUST_CHECK bool nb_store_command_open(struct nb_store_command *command, bool may_be_empty,
                                         struct nb_error *error);
/* Returns a cache for the call trees of the next scan, or NULL if that scan cannot use one. */
struct nb_stack_cache *nb_store_command_cache(struct nb_store_command *command, bool is_by_line);

void nb_store_command_close(struct nb_store_command *command);

/* Runs a scan, and returns how many samples have matched. */
uint64_t nb_store_command_scan(struct nb_store_command *command, const struct nb_query *query,
                               struct nb_scan_visitor visitor);

/* Returns the bytes for a command's call trees or tables. */
size_t nb_query_table_memory(const struct nb_config *config);

/* In store_list.c. Writes a table of the partitions. */
void nb_store_list(struct nb_store_command *command, struct nb_writer *writer);

/* A way to answer a query, in the file query_NAME.c. `run` adds what has matched to `*matches`. It
 * takes `memory` bytes from the command's arena, which is 0 if the config does not ask for it. */
struct nb_answer {
    size_t (*memory)(const struct nb_config *config);
    bool (*run)(struct nb_store_command *command, uint64_t *matches);
};

extern const struct nb_answer nb_answer_show, nb_answer_table, nb_answer_sizes, nb_answer_chart,
    nb_answer_trace, nb_answer_views, nb_answer_export;

/* In incidents.c. The second narrows a query to the time before the config's incident. */
NB_MUST_CHECK bool nb_incidents_show(struct nb_store_command *command);
NB_MUST_CHECK bool nb_incidents_narrow_query(struct nb_store_command *command,
                                             struct nb_query *query);

/* The bytes that those functions take from the command's arena. */
size_t nb_incidents_memory(void);
#define NB_STORE_LIST_MEMORY NB_MIB
