/* What the two kinds of flame graph share. */
#pragma once

#include "render/render.h"

struct nb_svg_style {
    uint32_t colour;
    char tooltip[96]; /* for the tooltip; with no parentheses or markup */
};

struct nb_svg_graph {
    struct nb_call_tree *tree;
    const char *title, *summary;
    void (*style_of)(void *context, const struct nb_call_tree_visit *node,
                     struct nb_svg_style *style);
    void *context;
};

/* `style_of` is first called for the whole, at depth 0, and then as the call tree is walked. */
void nb_svg_write(const struct nb_svg_graph *graph, struct nb_writer *writer);
