/* The whole screen: which view is up, what the keys do, and the bars. It does no input or output.
 */
#pragma once

#include "tui/flame_graph.h"
#include "tui/scrollback.h"
#include "tui/tables.h"

enum nb_tab {
    NB_TAB_FLAME,
    NB_TAB_TOP,
    NB_TAB_PROCESSES,
    NB_TAB_OUTPUT,
    NB_TAB_COUNT,
};

struct nb_run_status {
    uint64_t duration_ns;
    uint64_t dropped; /* samples */
    size_t memory_bytes;
    bool has_ended;
};

struct nb_layout {
    const char *title;
    const struct nb_live_trees *live; /* for what never changes */
    struct nb_screen screen;

    /* Whoever runs the panel copies these in, unless it is frozen. */
    struct nb_call_tree tree;
    struct nb_run_status status;

    enum nb_type type; /* that is wanted */
    enum nb_tab tab;
    struct nb_flame flame;
    struct nb_table_view tables[2];
    struct nb_scrollback scrollback;
    char search[64];
    bool is_typing, shows_help, is_frozen;
    bool wants_copy, wants_redraw, wants_suspend, wants_quit;
};

/* What it takes beside the screen, for live call trees of this size. */
size_t nb_layout_size(size_t tree_size);

void nb_layout_init(struct nb_layout *layout, struct nb_arena *arena,
                    const struct nb_live_trees *live, const char *title);

void nb_layout_press(void *layout, unsigned key);
void nb_layout_draw(struct nb_layout *layout);
