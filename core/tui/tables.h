/* The two tables: the top functions, and the processes. A search leaves only the rows it matches.
 */
#pragma once

#include "tui/pane.h"

struct nb_table_view {
    bool is_of_processes;
    bool is_by_total;
    uint32_t cursor, top;
    uint32_t
        *rows; /* names, or the nodes of processes; scratch, with room for a call tree's names */
    uint32_t count;
};

void nb_table_view_draw(struct nb_table_view *table, const struct nb_pane *pane);

/* Takes the keys that move; and s, which changes the order. */
void nb_table_view_press(struct nb_table_view *table, const struct nb_pane *pane, unsigned key);

/* Stores the names that the cursor's row may have in the flame graph, the best first; or NB_NONE.
 */
void nb_table_view_selected(struct nb_table_view *table, const struct nb_pane *pane,
                            uint32_t names[2]);
