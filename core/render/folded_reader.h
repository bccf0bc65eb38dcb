/* Reads folded stacks, ours or another tool's, into a call tree. The input may come in pieces of
 * any size. The caller owns the call trees and the reader, which is over 1 MiB. */
#pragma once

#include "base/error.h"
#include "calltree/call_tree.h"

#define NB_FOLDED_LINE_LIMIT NB_MIB

/* A count may have decimals, so the call tree holds each count multiplied by this. */
#define NB_FOLDED_UNIT 1000

struct nb_folded_reader {
    struct nb_call_tree *trees[2];
    uint64_t line_number;

    /* A name may end in a number, so only a whole file shows that it has two counts to a line. */
    bool has_one_count;             /* some line has only one count */
    uint64_t first_with_two_counts; /* a line's number, or 0 */

    size_t size; /* of the unfinished line */
    bool follows_return;
    char names[NB_FRAME_LIMIT][NB_NAME_SIZE];
    char line[NB_FOLDED_LINE_LIMIT + 1];
};

/* With a `second` call tree, each line has two counts, as difffolded writes them. If `second` is
 * NULL, a file with two counts to a line is refused. */
void nb_folded_reader_start(struct nb_folded_reader *reader, struct nb_call_tree *tree,
                            struct nb_call_tree *second);

/* An error holds the line's number and the cause. */
NB_MUST_CHECK bool nb_folded_reader_feed(struct nb_folded_reader *reader, const char *bytes,
                                         size_t size, struct nb_error *error);
NB_MUST_CHECK bool nb_folded_reader_finish(struct nb_folded_reader *reader, struct nb_error *error);

/* Tells a frame's kind from its name as folded stacks spell it. The result points into `text`. */
struct nb_call_tree_name nb_folded_name(char *raw, char text[NB_NAME_SIZE]);
