/* A query of the store, and an iterator over the segments that may hold its samples. The iterator
 * borrows the reader and the query. */
#pragma once

#include "symdb/batch.h"

struct nb_query {
    const char *service;     /* NULL for all */
    uint32_t types;          /* a mask of sample types */
    uint64_t from_ms, to_ms; /* Unix time; the end is not included */
    uint32_t boots_back;     /* only the boot this many before the newest; NB_NONE for all boots */
};

struct nb_segment_iterator {
    struct nb_reader *reader;
    const struct nb_query *query;
    bool is_reverse;
    uint32_t number;
    struct nb_boot query_boot, cached_boot;
    struct nb_segment_header header; /* of the open segment, after nb_reader_correct_clock */
};

/* Counts the store's boots, up to `back` + 1. Sets `boot` to the boot `back` before the newest. */
uint32_t nb_count_boots(struct nb_reader *reader, uint32_t back, struct nb_boot *boot);

/* Returns the end of the boot's last samples, on its steady clock; or 0 if the store has none. Sets
 * the boot's wall clock to the last setting that the store knows of. */
uint64_t nb_boot_find_end(struct nb_reader *reader, struct nb_boot *boot);

/* The part of a query's range that the store covers, in Unix time. It is empty if there is none. */
struct nb_extent {
    uint64_t from_ms, to_ms;
    uint64_t recorded_ms; /* without the time between segments, as when the agent was stopped */
    uint64_t period_ns;   /* the longest sampling period, which is that of the lowest rate */
};

/* Boots whose clock was never set lie in 1970. So for the two ends, a boot counts only if it is
 * dated, or undated, like the latest one in the range. */
struct nb_extent nb_query_extent(struct nb_reader *reader, const struct nb_query *query);

/* Returns the types that the query's boots have partitions for, without the levels and the waits.
 */
uint32_t nb_query_types(struct nb_reader *reader, const struct nb_query *query);

void nb_segment_iterator_start(struct nb_segment_iterator *segments, struct nb_reader *reader,
                               const struct nb_query *query, bool is_reverse);

/* Opens the next segment that belongs to the query's boot, if it names one. False at the end. */
NB_MUST_CHECK bool nb_segment_iterator_next(struct nb_segment_iterator *segments);

/* Returns the part of a span of the open segment that the query covers, which may be empty. */
struct nb_slice nb_segment_iterator_slice(const struct nb_segment_iterator *segments,
                                          uint64_t start_ms, uint64_t duration_ms);

/* Whether a span of the open segment, ending at steady time `end_ms`, is before the query's. */
bool nb_segment_iterator_is_past(const struct nb_segment_iterator *segments, uint64_t end_ms);
