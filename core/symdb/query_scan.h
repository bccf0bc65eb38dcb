/* Runs a query over the store, a partition at a time, from the newest segment back. Partitions that
 * the query does not match are skipped by the index. Of a snapshot type, only each service's last
 * snapshot is visited. The scan lives in an arena, and borrows the reader. */
#pragma once

#include "symdb/partition_index.h"
#include "symdb/segment_iterator.h"

/* A profile has the samples of one record: one service's, with alike samples in a row. */
struct nb_scan_visitor {
    void (*on_samples)(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header);
    void *context;
    uint32_t attributes; /* of each task, beside its thread's name */
    bool skips_stacks;
    /* Every window that overlaps the query's range is visited, and so is every snapshot. */
    bool is_over_time;
};

struct nb_scan_counts {
    uint64_t segments, partitions, samples;
    uint64_t symbols_read, symbols_used;
    uint64_t symbol_bytes;
    uint64_t used_bytes; /* of the records of samples, and of the symbols that they use */

    /* Of the CPU samples. The period is that of the newest; 0 if there are none. */
    uint64_t cpu_samples, cpu_ns, period_ns;
    bool has_mixed_rates;
};

/* Returns the sample rate at which the CPU samples add up to their time, or `otherwise_hz`. */
uint32_t nb_scan_frequency_hz(const struct nb_scan_counts *counts, uint32_t otherwise_hz);

struct nb_scan {
    struct nb_loader *loader;
    struct nb_scan_visitor visitor;
    struct nb_scan_counts counts;
    uint64_t
        boot_end_ms; /* the end of the last samples in the visited profile's boot, as Unix time */
    bool is_stopped; /* the visitor sets this to skip the remaining samples */

    struct nb_segment_iterator segments;
    struct nb_partition_index partition_index;
    struct nb_table last_windows; /* each service's last window, by partition key */
    struct nb_string_table string_table;
    struct nb_profile profile;
};

/* Sizes for nb_scan_new. Only the largest stores touch most of NB_SCAN_MEMORY. A small scan does
 * not count the symbols that are used. */
#define NB_SCAN_MEMORY (8 * NB_MIB)
#define NB_SMALL_SCAN_MEMORY (768 * NB_KIB)

struct nb_scan *nb_scan_new(struct nb_arena *arena, size_t size, struct nb_reader *reader);

void nb_scan_run(struct nb_scan *scan, const struct nb_query *query,
                 struct nb_scan_visitor visitor);
