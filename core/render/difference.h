/* Compares two call trees, which the caller owns. Each count is taken as a percentage of its own
 * call tree's samples, so a run that is merely longer shows no change. */
#pragma once

#include "render/formats.h"

struct nb_difference {
    struct nb_call_tree *before, *after; /* neither may be empty, or have `files` */
    const char *title;
    struct nb_call_tree *scratch; /* for the SVG */
    struct nb_gzip *gzip;         /* for the HTML */
};

/* One function's percentage of the samples: index 0 is before, and index 1 is after. */
struct nb_function_change {
    struct nb_call_tree_name name;
    double self[2], total[2];
    bool is_new_root; /* a root on one side only, which may be just a renamed thread */
};

/* Finds the function that gained most, in percentage points. A new root's total does not count. */
double nb_difference_largest_gain(const struct nb_difference *difference,
                                  struct nb_function_change *change);

typedef void nb_difference_renderer(const struct nb_difference *difference,
                                    struct nb_writer *writer);

/* These write a table of what grew and shrank, a red and blue flame graph, and the HTML viewer. */
nb_difference_renderer nb_difference_table, nb_difference_svg, nb_difference_html;
