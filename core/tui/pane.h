/* The rows of the screen between the two bars, and the data to draw there. A pane owns nothing. */
#pragma once

#include "calltree/live_trees.h"
#include "tui/keys.h"
#include "tui/screen.h"

struct nb_pane {
    struct nb_screen *screen;
    unsigned top, rows;
    struct nb_call_tree *tree; /* a copy of the live call tree */
    uint32_t weight;           /* what one sample counts for in `tree` */
    const char *search;        /* "" for none */
};

/* Returns the weighted sum of all the stacks. */
static inline uint64_t nb_pane_total(const struct nb_pane *pane)
{
    uint32_t root =
        nb_call_tree_find_child(pane->tree, NB_CALL_TREE_TOP, nb_call_tree_group(NB_LIVE_STACKS));
    return root == NB_NONE ? 0 : nb_call_tree_node(pane->tree, root)->total;
}

static inline uint64_t nb_pane_value(const struct nb_pane *pane, uint64_t weighted)
{
    return (weighted + pane->weight / 2) / pane->weight;
}

static inline double nb_pane_percent(const struct nb_pane *pane, uint64_t weighted)
{
    return 100.0 * (double)weighted / (double)NB_MAX(nb_pane_total(pane), NB_MAX(weighted, 1));
}

static inline bool nb_pane_matches(const struct nb_pane *pane, const char *name)
{
    return pane->search[0] && strcasestr(name, pane->search);
}

static inline struct nb_screen_span nb_pane_row(const struct nb_pane *pane, unsigned row)
{
    return (struct nb_screen_span){pane->top + row, 0, pane->screen->columns};
}

/* Returns the row that `key` moves `cursor` to, in a list of `count` rows. */
static inline uint32_t nb_pane_move(const struct nb_pane *pane, uint32_t cursor, uint32_t count,
                                    unsigned key)
{
    uint32_t step = key == NB_KEY_UP || key == NB_KEY_DOWN             ? 1
                    : key == NB_KEY_PAGE_UP || key == NB_KEY_PAGE_DOWN ? pane->rows * 3 / 4
                    : key == NB_KEY_HOME || key == NB_KEY_END          ? count
                                                                       : 0;
    bool goes_back = key == NB_KEY_UP || key == NB_KEY_PAGE_UP || key == NB_KEY_HOME;
    return NB_MIN(goes_back ? cursor - NB_MIN(step, cursor) : cursor + step, NB_MAX(count, 1) - 1);
}
