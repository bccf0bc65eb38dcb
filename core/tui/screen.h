/* A double-buffered grid of cells, which sends a terminal only the changes between what it shows
 * and what is wanted. It uses sequences that every terminal since the VT100 accepts, so it needs no
 * terminfo. The two grids come from the caller's arena.
 *
 * All text goes through this module, and only printable characters come out. */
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
    NB_STYLE_KERNEL, /* two shades for kernel frames, two for Python's, and four for the rest */
    NB_STYLE_PYTHON = NB_STYLE_KERNEL + 2,
    NB_STYLE_USER = NB_STYLE_PYTHON + 2,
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

    /* The terminal's own state. */
    bool needs_clearing;
    unsigned cursor; /* a cell's index; NB_NONE if it is not known */
    enum nb_style style;
};

/* A part of a row. */
struct nb_screen_span {
    unsigned row, column, width;
};

#define NB_SCREEN_MEMORY (2 * NB_SCREEN_CELLS * sizeof(uint32_t))

/* Takes NB_SCREEN_MEMORY bytes. */
void nb_screen_init(struct nb_screen *screen, struct nb_arena *arena, enum nb_palette palette,
                    bool is_utf8);

/* Also makes the next update clear the terminal and send everything. */
void nb_screen_resize(struct nb_screen *screen, unsigned columns, unsigned rows);

void nb_screen_clear(struct nb_screen *screen);

/* Writes `text` into the span, padded with spaces. Text that does not fit ends in a tilde. */
void nb_screen_put(struct nb_screen *screen, struct nb_screen_span span, enum nb_style style,
                   const char *text);

/* Returns the width of `text` in cells. */
unsigned nb_screen_measure(const struct nb_screen *screen, const char *text);

enum nb_style nb_screen_style_at(const struct nb_screen *screen, unsigned row, unsigned column);

/* Stores the next bytes to send, and counts them as sent. Returns their size; 0 if up to date. */
size_t nb_screen_changes(struct nb_screen *screen, char *bytes, size_t capacity);
