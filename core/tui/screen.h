/* A grid of cells, and the fewest bytes that bring a terminal from what it shows to what is wanted.
 * It speaks what every terminal since the VT100 takes, so it needs no terminfo.
 *
 * All text goes through here, and only printable characters come out. */
#pragma once

#include "base/arena.h"

#define NB_SCREEN_CELLS (16 * NB_KIB) /* a larger terminal is used in part */
#define NB_SCREEN_COLUMN_LIMIT 256

enum nb_style {
    NB_STYLE_PLAIN,
    NB_STYLE_FAINT,
    NB_STYLE_STRONG,
    NB_STYLE_ALARM,
    NB_STYLE_BAR,
    NB_STYLE_TAB,
    NB_STYLE_CURSOR,
    NB_STYLE_MATCH,
    NB_STYLE_GROUP,
    NB_STYLE_MARK,
    NB_STYLE_KERNEL, /* and one more */
    NB_STYLE_USER = NB_STYLE_KERNEL + 2,
    NB_STYLE_COUNT = NB_STYLE_USER + 4,
};

enum nb_palette {
    NB_PALETTE_NONE,
    NB_PALETTE_8,
    NB_PALETTE_256,
};

struct nb_screen {
    uint32_t *wanted, *shown;
    unsigned columns, rows;
    enum nb_palette palette;
    bool is_utf8;

    /* The terminal's. */
    bool needs_clearing;
    unsigned cursor; /* as a cell; NB_NONE if it is not known */
    enum nb_style style;
};

/* A part of a row. */
struct nb_span {
    unsigned row, column, width;
};

#define NB_SCREEN_MEMORY (2 * NB_SCREEN_CELLS * sizeof(uint32_t))

/* Takes NB_SCREEN_MEMORY bytes. */
void nb_screen_init(struct nb_screen *screen, struct nb_arena *arena, enum nb_palette palette,
                    bool is_utf8);

/* Also forgets what the terminal shows. */
void nb_screen_resize(struct nb_screen *screen, unsigned columns, unsigned rows);

void nb_screen_clear(struct nb_screen *screen);

/* Fills the span, as far as it is on the screen. Text that does not fit ends in a mark. */
void nb_screen_put(struct nb_screen *screen, struct nb_span span, enum nb_style style,
                   const char *text);

/* The cells that a text takes. */
unsigned nb_screen_measure(const struct nb_screen *screen, const char *text);

enum nb_style nb_screen_style_at(const struct nb_screen *screen, unsigned row, unsigned column);

/* Stores the next of the bytes to send, and takes them as sent. 0 once there are no more. */
size_t nb_screen_changes(struct nb_screen *screen, char *bytes, size_t capacity);
