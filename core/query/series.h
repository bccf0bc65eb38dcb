/* A store's values over time, in equal steps that the caller owns.
 *
 * A CPU sample counts at its own time. A total is spread evenly over its window. A step has the
 * last snapshot that falls in it, and the sum of the levels at its end. */
#pragma once

#include "symdb/query_scan.h"

struct nb_step {
    uint64_t value;
    uint64_t snapshot_ms; /* the end of the window whose snapshot `value` is */
};

struct nb_series {
    uint64_t from_ms, to_ms; /* Unix time; the last step may be short */
    uint64_t step_ms;
    struct nb_step *steps;

    /* The sampling rate can change, so CPU samples are added up as nanoseconds. This is the longest
     * period that has been seen. */
    uint64_t period_ns;
};

static inline uint64_t nb_series_count(const struct nb_series *series)
{
    return (series->to_ms - series->from_ms + series->step_ms - 1) / series->step_ms;
}

/* Returns the attributes and flags that a series needs, in a visitor with the given callback. */
struct nb_scan_visitor nb_series_visitor(struct nb_scan_visitor visitor);

/* Adds samples of any type but a level. */
void nb_series_add(struct nb_series *series, const struct nb_profile *profile,
                   struct nb_sample_range run, const struct nb_segment_header *header);

/* Returns a step's value in its type's unit. For CPU time, that is samples of `period_ns`. */
uint64_t nb_series_value(const struct nb_series *series, uint64_t step, uint64_t period_ns);

/* Fills an empty series with the resident bytes of the query's processes. Returns false if
 * `scratch` had no room for some of them. It need not be zeroed. */
bool nb_series_fill_with_sizes(struct nb_series *series, struct nb_scan *scan,
                               struct nb_query query, struct nb_arena scratch);
