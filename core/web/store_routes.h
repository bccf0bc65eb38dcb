/* Reads the store for the web page: the samples of a time range, and a timeline for choosing the
 * range. The state lives in an arena, and only the server's thread uses it. */
#pragma once

#include "calltree/trees_by_type.h"
#include "incident/incident_files.h"
#include "symdb/query_scan.h"
#include "web/response.h"

#define NB_TIMELINE_BARS 240

struct nb_store_routes {
    const char *path;
    struct nb_folder folder;
    struct nb_reader reader;
    struct nb_scan *scan;
    struct nb_string_table files;
    struct nb_string_set services;
    struct nb_incident_files incidents;
};

size_t nb_store_routes_size(void);
struct nb_store_routes *nb_store_routes_new(struct nb_arena *arena, const char *path);

/* Returns the set of sample types that the store has partitions for. */
uint32_t nb_store_routes_types(struct nb_store_routes *routes);

/* Loads a query of one type into an empty call tree. Stops early if the client has gone. */
void nb_store_routes_load(struct nb_store_routes *routes, const struct nb_query *query,
                          struct nb_call_tree *tree, struct nb_response *response);

/* Writes JSON: the part of the query's time range that the store covers, the sample count in each
 * bar of that range, and the services, types and incidents that were found. */
void nb_store_routes_write_timeline(struct nb_store_routes *routes, struct nb_query query,
                                    struct nb_writer *writer);
