/* Reads the store for the web page: the samples of a time range, and a timeline for choosing the
 * range. The state lives in an arena, and only the server's thread uses it. */
#pragma once

#include "calltree/trees_by_type.h"
#include "incident/incident_files.h"
#include "symdb/query_scan.h"
#include "web/response.h"

struct nb_store_source {
    const char *path;      /* NULL if there is no store */
    struct nb_query query; /* every request is narrowed to this; its types do not count */
    size_t scan_size;
    struct nb_load_options options;
};

struct nb_store_routes {
    struct nb_store_source source;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_scan *scan;
    struct nb_string_table files;
    struct nb_string_set services;
    struct nb_incident_files incidents;
    struct nb_arena for_timeline;
};

#define NB_TIMELINE_MEMORY (48 * NB_KIB)

/* For a scan of NB_SMALL_SCAN_MEMORY. */
size_t nb_store_routes_size(void);
struct nb_store_routes *nb_store_routes_new(struct nb_arena *arena,
                                            const struct nb_store_source *source);

/* A request opens the store, which may have been removed or made anew since the last. If that
 * fails, the store reads as empty. Opening also narrows the request's query. */
void nb_store_routes_open(struct nb_store_routes *routes, struct nb_query *query);
void nb_store_routes_close(struct nb_store_routes *routes);

/* Loads a query of one type into an empty call tree. Stops early if the client has gone. The scan's
 * counts then describe the samples. */
void nb_store_routes_load(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *response);

/* Writes JSON: the start and the end of the windows that overlap the query's range. */
void nb_store_routes_write_windows(struct nb_store_routes *routes, const struct nb_query *query,
                                   struct nb_writer *writer);

/* In timeline.c. Writes JSON: the part of the query's range that the store covers; the bars of that
 * range for the query's type, its top processes and their memory; and the services, types and
 * incidents that were found. `scratch` is an empty call tree. */
void nb_store_routes_write_timeline(struct nb_store_routes *routes, struct nb_query query,
                                    struct nb_call_tree *scratch, struct nb_response *response);
