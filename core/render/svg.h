/* The SVG writer under both the plain and the differential flame graph. It borrows its inputs. */
#pragma once

#include "render/formats.h"

struct nb_svg_style {
    uint32_t colour;
    char tooltip[96]; /* shown after the name; must have no parentheses or markup */
};

struct nb_svg_graph {
    struct nb_call_tree *tree;
    const char *title, *summary;
    void (*style_of)(void *context, const struct nb_call_tree_visit *node,
                     struct nb_svg_style *style);
    void *context;
};

/* `style_of` is called first for the "all" frame, at depth 0, and then for each node in turn. */
void nb_svg_write(const struct nb_svg_graph *graph, struct nb_writer *writer);
