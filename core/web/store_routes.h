/* The store, as the page reads it: ranges, and a timeline to pick them on. */
#pragma once

#include "calltree/trees_by_type.h"
#include "symdb/scan.h"
#include "web/response.h"

#define NB_TIMELINE_BARS 240

struct nb_history {
    const char *path;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_scan *scan;
    struct nb_lexicon files;
    struct nb_strings services;
};

/* What nb_history_new takes. */
size_t nb_history_size(void);
struct nb_history *nb_history_new(struct nb_arena *arena, const char *path);

/* Those that it has partitions for. */
uint32_t nb_history_types(struct nb_history *history);

/* Into an empty tally, of the query's one type. It gives up if the answer is no longer awaited. */
void nb_history_load(struct nb_history *history, const struct nb_query *query,
                     struct nb_tally *tally, struct nb_answer *answer);

/* As JSON: the span that the store has of the query's, the samples in each part of that, and the
 * services and types that there are. */
void nb_history_write_timeline(struct nb_history *history, struct nb_query query,
                               struct nb_writer *writer);
