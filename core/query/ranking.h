/* Adds a store's samples up by process, thread, service or event. The sums are kept as the names of
 * the caller's call tree, so that when it is full, the smallest become [dropped]. */
#pragma once

#include "calltree/call_tree.h"
#include "symdb/query_scan.h"

/* In the order of the choices of --by. */
enum nb_grouping {
    NB_BY_NOTHING,
    NB_BY_PROCESS,
    NB_BY_THREAD,
    NB_BY_SERVICE,
    NB_BY_EVENT,
    NB_BY_FUNCTION,
    NB_BY_TIME,
};

struct nb_ranking {
    struct nb_call_tree *tree;
    enum nb_grouping by; /* any but time */

    /* The sample rate may have changed, so the tree has CPU time in nanoseconds. This is what one
     * sample at the lowest rate adds to it; for other types, 1. */
    uint32_t unit;
};

/* Converts a sum of the tree to the type's own unit. A sum that is not 0 gives at least 1. */
static inline uint64_t nb_ranking_amount(const struct nb_ranking *ranking, uint64_t sum)
{
    const uint32_t unit = NB_MAX(ranking->unit, 1);
    return NB_MAX(sum / unit + (sum % unit > (unit - 1) / 2), sum > 0);
}

struct nb_ranked_row {
    const char *name; /* in the call tree */
    bool is_kernel;
    uint32_t pid, tid; /* 0 where they do not apply, or are unknown */
    uint64_t value;    /* for a function, its self count */
    uint64_t total;
};

/* Returns the visitor that fills the ranking. */
struct nb_scan_visitor nb_ranking_visitor(struct nb_ranking *ranking);

/* Sorts the rows, largest first, and returns how many there are. Nothing may be added afterwards.
 */
uint32_t nb_ranking_sort(struct nb_ranking *ranking);
struct nb_ranked_row nb_ranking_row(const struct nb_ranking *ranking, uint32_t rank);

/* Returns the rank of a sample's row if it is below `limit`, and otherwise NB_NONE. */
uint32_t nb_ranking_find(const struct nb_ranking *ranking, const struct nb_profile *profile,
                         const struct nb_sample *sample, const struct nb_boot *boot,
                         uint32_t limit);

/* Returns the name of a stack's event, which is the innermost of the groups at its root. A run with
 * one plain event has no such frame, and then the result is the type's name. */
const char *nb_ranking_event_of(const struct nb_profile *profile, uint16_t stack);
