/* Names for a JIT's code, from the "START SIZE name" lines that it appends to /tmp/perf-PID.map. */
#pragma once

#include "profile/frame.h"
#include "symbolize/symbol_lookup.h"

/* Only this much of the file's end is read: any user can make one as long as they like. */
#define NB_PERF_MAP_LIMIT (32 * NB_MIB)

/* `queries` must be sorted by address. Addresses get reused, so the last line that covers one wins.
 * A name is the `name_limit` bytes at `name_offset`. */
void nb_perf_map_find(int fd, struct nb_symbol_query *queries, size_t count);

/* Reads the name that answers a query, as text that is cut to fit. False if there is none. */
NB_MUST_CHECK bool nb_perf_map_name(int fd, const struct nb_symbol_query *query,
                                    char name[NB_NAME_SIZE]);
