/* Narrows a query to some processes, some threads, or the stacks that have a matching function. The
 * caller owns the struct, and its criteria are borrowed. */
#pragma once

#include "base/error.h"
#include "base/regex.h"
#include "symdb/loader.h"

#define NB_CRITERION_LIMIT 16

/* A sample must meet each kind of criterion that is given. */
struct nb_criteria {
    const uint32_t *pids;                        /* the list ends in 0 */
    const char *threads[NB_CRITERION_LIMIT + 1]; /* names or ids; the list ends in NULL */
    const char *pattern;                         /* an extended regular expression; or NULL */
};

struct nb_narrowing {
    struct nb_load_filter filter;
    const struct nb_criteria *criteria;
    bool has_unknown_pids; /* a task that was left out was stored without its pid */
    regex_t pattern;

    /* Whether each string of one string table has been tried, and whether it has matched: as a
     * user's name, and as the kernel's. */
    const struct nb_string_table *strings;
    uint32_t generation;
    uint8_t results[NB_NARROW_LIMIT + 1][2];
};

static inline bool nb_criteria_are_given(const struct nb_criteria *criteria)
{
    return criteria->pids[0] || criteria->threads[0] || criteria->pattern;
}

NB_MUST_CHECK bool nb_narrowing_init(struct nb_narrowing *narrowing,
                                     const struct nb_criteria *criteria, struct nb_error *error);
void nb_narrowing_deinit(struct nb_narrowing *narrowing);

/* Removes the samples whose stacks do not match the pattern, as the filter's `narrow` does. */
void nb_narrowing_match(void *narrowing, struct nb_profile *profile);
