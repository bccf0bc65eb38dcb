/* The Output tab: the last lines that the command and the agent wrote while the view had the
 * terminal. They are kept in a fixed ring inside the caller's struct. */
#pragma once

#include "tui/pane.h"

#define NB_SCROLLBACK_LINES 100
#define NB_SCROLLBACK_WIDTH 160

struct nb_scrollback {
    char lines[NB_SCROLLBACK_LINES][NB_SCROLLBACK_WIDTH + 4]; /* raw bytes, not yet cleaned */
    uint64_t count;                                           /* of lines that have ended */
    size_t size;                                              /* of the unfinished line */
    bool follows_return;
    bool has_unread;
    uint32_t scrolled_up; /* lines that the view has scrolled up by */
};

/* Appends output, and wraps its lines at `width` bytes. */
void nb_scrollback_append(struct nb_scrollback *scrollback, const char *bytes, size_t size,
                          unsigned width);

/* These two return the number of lines that are kept, and one such line; index 0 is the oldest. */
uint32_t nb_scrollback_count(const struct nb_scrollback *scrollback);
const char *nb_scrollback_line(const struct nb_scrollback *scrollback, uint32_t index);

/* Returns how many older lines have been overwritten. */
uint64_t nb_scrollback_lost(const struct nb_scrollback *scrollback);

void nb_scrollback_draw(struct nb_scrollback *scrollback, const struct nb_pane *pane);
void nb_scrollback_press(struct nb_scrollback *scrollback, const struct nb_pane *pane,
                         unsigned key);
