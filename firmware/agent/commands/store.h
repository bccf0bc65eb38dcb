/* The commands that read a store: query, store list and store verify. They take no lock and no
 * privilege. Their memory is bounded, and becomes resident only as it is used. */
#pragma once

#include "agent/agent.h"
#include "options/command_line.h"
#include "symdb/query.h"

struct nb_archive {
    const struct nb_config *config;
    struct nb_arena arena;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_writer writer;
};

/* Returns the exit status. */
int nb_archive_run(enum nb_intent intent, const struct nb_config *config, struct nb_heaps heaps);

/* Adds one side of a diff to a tally. The arena has nb_archive_side_memory() bytes. */
NB_MUST_CHECK bool nb_archive_load_side(const struct nb_diff_side *side,
                                        const char *const *debug_folders, struct nb_arena arena,
                                        struct nb_tally *tally, struct nb_error *error);
size_t nb_archive_side_memory(void);

/* ---- The parts. Those without an error log what fails. ---- */

NB_MUST_CHECK bool nb_archive_open(struct nb_archive *archive, struct nb_error *error);

/* Writes a table of the partitions. */
void nb_archive_list(struct nb_archive *archive, struct nb_writer *writer);

/* To the local outputs, and to the endpoint. `*samples` is how many there were. */
NB_MUST_CHECK bool nb_archive_show(struct nb_archive *archive, uint64_t *samples);
NB_MUST_CHECK bool nb_archive_send(struct nb_archive *archive, uint64_t *samples);

/* What they take of the arena. */
#define NB_ARCHIVE_LIST_MEMORY NB_MIB
#define NB_ARCHIVE_SEND_MEMORY (12 * NB_MIB)
size_t nb_archive_show_memory(const struct nb_config *config);
