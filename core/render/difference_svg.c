/* The differential flame graph. A frame's width is the mean of its fractions before and after, so
 * that what has gone is still seen. A frame is red if its fraction grew, and blue if it shrank. */
#include "render/difference.h"
#include "render/svg.h"

#include <stdio.h>

#define SIDE_WEIGHT 1e9 /* what the larger side's samples sum to in the merged call tree */

/* A change gets full colour when it is FULL_CHANGE of the two fractions' sum. NOISE is added to
 * that sum, so that a few samples' difference in a thin frame stays pale. */
#define FULL_CHANGE 0.4
#define NOISE 0.02

struct merge {
    struct nb_call_tree *merged;
    const struct nb_difference *difference;
    size_t side;                           /* that is being merged */
    uint32_t nodes[2][NB_FRAME_LIMIT + 1]; /* each side's node ids along the current path */
};

static void merge_stack(void *context, const struct nb_call_tree_visit *node)
{
    const struct merge *merge = context;
    double fraction = (double)node->self / nb_difference_whole(merge->difference, merge->side);
    double larger_side = NB_MAX(nb_difference_total(merge->difference) / 100, 1);
    if (node->self > 0)
        nb_call_tree_add(merge->merged, node->path, node->depth,
                         (uint64_t)(fraction / larger_side * SIDE_WEIGHT) + 1);
}

static uint32_t colour_of(double before, double after)
{
    double change = (after - before) / (before + after + NOISE) / FULL_CHANGE;
    double strength = NB_MIN(change < 0 ? -change : change, 1);
    uint32_t strong = 0xec + (uint32_t)(strength * 0x0c);
    uint32_t middle = 0xec - (uint32_t)(strength * (change < 0 ? 0x4c : 0x78));
    uint32_t weak = 0xec - (uint32_t)(strength * 0x84);
    return change < 0 ? weak << 16 | middle << 8 | strong : strong << 16 | middle << 8 | weak;
}

static void style_change(void *context, const struct nb_call_tree_visit *node,
                         struct nb_svg_style *style)
{
    struct merge *merge = context;
    double fractions[2] = {1, nb_difference_total(merge->difference) / 100};
    for (size_t side = 0; node->depth > 0 && side < NB_COUNT(fractions); side++) {
        const struct nb_call_tree *tree =
            side ? merge->difference->after : merge->difference->before;
        uint32_t *nodes = merge->nodes[side] + node->depth;
        *nodes = nb_call_tree_find_child(tree, nodes[-1], node->path[node->depth - 1]);
        fractions[side] = *nodes == NB_NONE ? 0
                                            : (double)nb_call_tree_node(tree, *nodes)->total /
                                                  nb_difference_whole(merge->difference, side);
    }
    style->colour = colour_of(fractions[0], fractions[1]);
    snprintf(style->tooltip, sizeof(style->tooltip), "%.2f%% to %.2f%%, %+.2f", 100 * fractions[0],
             100 * fractions[1], 100 * (fractions[1] - fractions[0]));
}

void nb_difference_svg(const struct nb_difference *difference, struct nb_writer *writer)
{
    struct merge merge = {
        difference->scratch, difference, 0, {{NB_CALL_TREE_TOP}, {NB_CALL_TREE_TOP}}};
    nb_call_tree_clear(merge.merged);
    nb_call_tree_walk(difference->before, merge_stack, &merge);
    merge.side = 1;
    nb_call_tree_walk(difference->after, merge_stack, &merge);
    nb_svg_write(
        &(struct nb_svg_graph){merge.merged, difference->title,
                               difference->scale > 0
                                   ? "Red grew and blue shrank, in percent of the old total"
                                   : "Red grew and blue shrank, as a share of the whole",
                               style_change, &merge},
        writer);
}
