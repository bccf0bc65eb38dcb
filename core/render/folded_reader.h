/* Reads folded stacks, ours or another tool's, into a tally. It takes bytes in pieces of any size.
 */
#pragma once

#include "base/error.h"
#include "calltree/call_tree.h"

#define NB_FOLDED_LINE_LIMIT NB_MIB

/* A count may have decimals, so the tally is in these parts of one. */
#define NB_FOLDED_UNIT 1000

struct nb_unfolder {
    struct nb_tally *tallies[2];
    uint64_t line_number;

    /* A name may end in a number, so only a whole file shows that it has two counts to a line. */
    bool has_one_count;             /* on some line */
    uint64_t first_with_two_counts; /* a line's number, or 0 */

    size_t size;
    bool follows_return;
    char names[NB_FRAME_LIMIT][NB_NAME_SIZE];
    char line[NB_FOLDED_LINE_LIMIT + 1];
};

/* With a `second` tally, each line has two counts, as difffolded writes them. With NULL, such a
 * file is refused. */
void nb_unfolder_start(struct nb_unfolder *unfolder, struct nb_tally *tally,
                       struct nb_tally *second);

/* An error holds the line's number and the cause. */
NB_MUST_CHECK bool nb_unfolder_take(struct nb_unfolder *unfolder, const char *bytes, size_t size,
                                    struct nb_error *error);
NB_MUST_CHECK bool nb_unfolder_finish(struct nb_unfolder *unfolder, struct nb_error *error);
