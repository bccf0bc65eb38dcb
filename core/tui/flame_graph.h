/* The terminal's flame graph, with its root at the top. The caller owns the state. The cursor and
 * the zoom are stored as paths of names, so they stay on their frames while the graph changes. */
#pragma once

#include "tui/pane.h"

struct nb_frame_path {
    uint32_t depth;                  /* 0 or 1 for the root */
    uint32_t hashes[NB_FRAME_LIMIT]; /* of the frames' names, from the root */
};

struct nb_flame {
    struct nb_frame_path zoom, cursor;
    uint32_t top; /* how many rows have scrolled off */
};

/* Draws the graph. The pane's last row describes the frame under the cursor. */
void nb_flame_draw(struct nb_flame *flame, const struct nb_pane *pane);

/* Handles a key: the movement keys, Enter and Escape for the zoom, and n for the next match. A
 * click moves the cursor to a frame, or zooms if the cursor is there. */
void nb_flame_press(struct nb_flame *flame, const struct nb_pane *pane, unsigned key);

/* Zooms to the widest frame whose name has the id `name`. False if there is no such frame. */
bool nb_flame_zoom_to(struct nb_flame *flame, const struct nb_pane *pane, uint32_t name);

/* Moves the cursor to the widest frame that the search matches. */
void nb_flame_find(struct nb_flame *flame, const struct nb_pane *pane);
