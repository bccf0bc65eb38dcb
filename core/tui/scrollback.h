/* The last lines that the command and the agent have written while the screen was ours. */
#pragma once

#include "tui/pane.h"

#define NB_SCROLLBACK_LINES 100
#define NB_SCROLLBACK_WIDTH 160

struct nb_scrollback {
    char lines[NB_SCROLLBACK_LINES][NB_SCROLLBACK_WIDTH + 4]; /* as they came, and not yet text */
    uint64_t count;                                           /* that have ended */
    size_t size;                                              /* of the one that has not */
    bool follows_return;
    bool has_unread;
    uint32_t scrolled_up; /* lines that the view has scrolled up by */
};

/* A line is broken at `width`. */
void nb_scrollback_take(struct nb_scrollback *scrollback, const char *bytes, size_t size,
                        unsigned width);

/* The lines that are kept, the oldest first. */
uint32_t nb_scrollback_count(const struct nb_scrollback *scrollback);
const char *nb_scrollback_line(const struct nb_scrollback *scrollback, uint32_t index);

/* How many came before those. */
uint64_t nb_scrollback_lost(const struct nb_scrollback *scrollback);

void nb_scrollback_draw(struct nb_scrollback *scrollback, const struct nb_pane *pane);
void nb_scrollback_press(struct nb_scrollback *scrollback, const struct nb_pane *pane,
                         unsigned key);
