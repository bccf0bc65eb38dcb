/* Reads a range of the store, a partition at a time, from the newest back. Of other partitions it
 * reads only their entries in the directories. Of snapshots it gives each service's last. */
#pragma once

#include "symdb/partition_index.h"
#include "symdb/query.h"

struct nb_scan_visitor {
    void (*on_samples)(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header);
    void *context;
};

struct nb_scan_counts {
    uint64_t segments, partitions, samples;
    uint64_t symbols_read, symbols_used;
    uint64_t symbol_bytes;
    uint64_t used_bytes; /* the samples', and the used share of the symbols' */
};

struct nb_scan {
    struct nb_loader *loader;
    struct nb_scan_visitor visitor;
    struct nb_scan_counts counts;
    bool is_stopped; /* by the visitor */

    struct nb_segment_iterator segments;
    struct nb_partition_index partition_index;
    struct nb_table last_windows; /* by service */
    struct nb_string_table string_table;
    struct nb_profile profile;
};

/* Most of the first is touched only by the largest stores. The second counts no symbols. */
#define NB_SCAN_MEMORY (8 * NB_MIB)
#define NB_SMALL_SCAN_MEMORY (768 * NB_KIB)

/* `size` is one of those. */
struct nb_scan *nb_scan_new(struct nb_arena *arena, size_t size, struct nb_reader *reader);

void nb_scan_run(struct nb_scan *scan, const struct nb_query *query,
                 struct nb_scan_visitor visitor);
