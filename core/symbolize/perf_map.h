/* Names a JIT's code, from the "START SIZE name" lines in /tmp/perf-PID.map. */
#pragma once

#include "profile/frame.h"
#include "symbolize/symbol_lookup.h"

/* Only this many bytes at the file's end are read, since any user can make a huge perf map. */
#define NB_PERF_MAP_LIMIT (32 * NB_MIB)

/* `queries` must be sorted by address. Addresses get reused, so the last line that covers an
 * address wins. A query's answer is the `name_limit` bytes at `name_offset`. */
void nb_perf_map_find(int fd, struct nb_symbol_query *queries, size_t count);

/* Reads the name that answers a query, as text that is cut to fit. False if there is none. */
NB_MUST_CHECK bool nb_perf_map_name(int fd, const struct nb_symbol_query *query,
                                    char name[NB_NAME_SIZE]);
