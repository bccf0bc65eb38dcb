/* Two call trees side by side. Each is taken as shares of its own total, so a longer run is no
 * change.
 */
#pragma once

#include "render/render.h"

struct nb_difference {
    struct nb_call_tree *before, *after; /* neither is empty, or keeps files */
    const char *title;
    struct nb_call_tree *scratch; /* for the SVG */
    struct nb_gzip *gzip;         /* for the page */
};

/* Of one function. The shares are in percent, before and after. */
struct nb_share_change {
    struct nb_call_tree_name name;
    double self[2], total[2];
    bool is_new_root; /* or one that has gone: it may be only a new name for a thread */
};

/* What gained most, in points. A new root's total does not count. */
double nb_difference_worst(const struct nb_difference *difference, struct nb_share_change *change);

typedef void nb_difference_renderer(const struct nb_difference *difference,
                                    struct nb_writer *writer);

/* A table of what grew and shrank; a red and blue flame graph; and the viewer. */
nb_difference_renderer nb_difference_table, nb_difference_svg, nb_difference_html;
