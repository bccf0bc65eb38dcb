/* The whole screen: which tab is shown, what the keys do, and the top and bottom bars. This module
 * does no input or output. Its memory comes from the caller's arena. */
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
    bool has_ended, is_stored;
    bool has_mixed_rates; /* the stored samples were taken at different frequencies */
};

struct nb_layout {
    const char *title;
    const struct nb_live_trees *live; /* only its constant fields are read, without the lock */
    struct nb_screen screen;

    /* The view's thread copies these two from the live data, unless the picture is frozen. */
    struct nb_call_tree tree;
    struct nb_run_status status;

    enum nb_type type; /* the sample type that the user has chosen */
    enum nb_tab tab;
    struct nb_flame flame;
    struct nb_table_view tables[2];
    struct nb_scrollback scrollback;
    char search[64];
    bool is_typing, shows_help, is_frozen;
    bool wants_copy, wants_redraw, wants_suspend, wants_quit; /* requests to the view's thread */
};

/* Returns the bytes that a layout needs besides the screen, for live call trees of `tree_size`. */
size_t nb_layout_size(size_t tree_size);

void nb_layout_init(struct nb_layout *layout, struct nb_arena *arena,
                    const struct nb_live_trees *live, const char *title);

void nb_layout_press(void *layout, unsigned key);
void nb_layout_draw(struct nb_layout *layout);
