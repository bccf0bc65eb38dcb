/* The store, as the page reads it: ranges, and a timeline to pick them on. */
#pragma once

#include "calltree/trees_by_type.h"
#include "symdb/scan.h"
#include "web/response.h"

#define NB_TIMELINE_BARS 240

struct nb_store_routes {
    const char *path;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_scan *scan;
    struct nb_string_table files;
    struct nb_string_set services;
};

/* What nb_store_routes_new takes. */
size_t nb_store_routes_size(void);
struct nb_store_routes *nb_store_routes_new(struct nb_arena *arena, const char *path);

/* Those that it has partitions for. */
uint32_t nb_store_routes_types(struct nb_store_routes *routes);

/* Into an empty call tree, of the query's one type. It gives up if the answer is no longer awaited.
 */
void nb_store_routes_load(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *response);

/* As JSON: the span that the store has of the query's, the samples in each part of that, and the
 * services and types that there are. */
void nb_store_routes_write_timeline(struct nb_store_routes *routes, struct nb_query query,
                                    struct nb_writer *writer);
