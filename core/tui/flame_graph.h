/* The flame graph, hanging from its root. The cursor and the zoom are kept by their paths, so they
 * stay on their frames while the graph changes. */
#pragma once

#include "tui/pane.h"

struct nb_frame_path {
    uint32_t depth; /* 0 or 1 for the root */
    uint32_t hashes[NB_FRAME_LIMIT];
};

struct nb_flame {
    struct nb_frame_path zoom, cursor;
    uint32_t top; /* how many rows have scrolled off */
};

/* The pane's last row tells of the frame under the cursor. */
void nb_flame_draw(struct nb_flame *flame, const struct nb_pane *pane);

/* Takes the keys that move; Enter and Escape, which zoom; and n, for the next match. */
void nb_flame_press(struct nb_flame *flame, const struct nb_pane *pane, unsigned key);

/* Zooms to the widest frame of a name. False if there is none. */
bool nb_flame_zoom_to(struct nb_flame *flame, const struct nb_pane *pane, uint32_t name);

/* Moves to the widest frame that the search matches. */
void nb_flame_find(struct nb_flame *flame, const struct nb_pane *pane);
