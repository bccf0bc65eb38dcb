/* The Top and Processes tabs. A search leaves only the rows that it matches. The caller owns
 * `rows`, which needs room for as many ids as a call tree has names. */
#pragma once

#include "tui/pane.h"

struct nb_table_view {
    bool is_of_processes;
    bool is_by_total;
    uint32_t cursor, top;
    uint32_t *rows; /* scratch: ids of names, or of the nodes of processes */
    uint32_t count;
};

void nb_table_view_draw(struct nb_table_view *table, const struct nb_pane *pane);

/* Handles a key: the movement keys, and s, which changes the sort order. */
void nb_table_view_press(struct nb_table_view *table, const struct nb_pane *pane, unsigned key);

/* Moves the cursor to the row that was clicked. Returns whether the cursor was there already. */
bool nb_table_view_click(struct nb_table_view *table, const struct nb_pane *pane, unsigned key);

/* Stores the ids of the names that the cursor's row may have in the flame graph, the best first. An
 * unused element is NB_NONE. */
void nb_table_view_selected(struct nb_table_view *table, const struct nb_pane *pane,
                            uint32_t names[2]);
