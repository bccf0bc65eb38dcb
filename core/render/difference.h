/* Compares two call trees, which the caller owns. Each count is taken as a percentage of its own
 * call tree's samples, so a run that is merely longer shows no change. Or amounts are compared,
 * and both sides are percentages of the samples before. */
#pragma once

#include "render/formats.h"

struct nb_difference {
    struct nb_call_tree *before, *after; /* neither may be empty, or have `files` */
    const char *title;
    struct nb_call_tree *scratch; /* for the SVG */
    struct nb_gzip *gzip;         /* for the HTML */

    /* To compare amounts: what one unit after is worth, in units before. 0 to compare shares. */
    double scale;
    double sample_size; /* the units in one sample; 0 if the counts are not of samples */
};

/* Returns the count that is 100% on one side: 0 for before, and 1 for after. */
static inline double nb_difference_whole(const struct nb_difference *difference, size_t side)
{
    return side == 0               ? (double)difference->before->samples
           : difference->scale > 0 ? (double)difference->before->samples / difference->scale
                                   : (double)difference->after->samples;
}

/* The total after, as a percentage. */
static inline double nb_difference_total(const struct nb_difference *difference)
{
    return 100 * (double)difference->after->samples / nb_difference_whole(difference, 1);
}

/* Whether chance alone may explain a change between two percentages. */
bool nb_difference_is_noise(const struct nb_difference *difference, const double percents[2]);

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
