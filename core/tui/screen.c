#include "tui/screen.h"

#include "base/text.h"
#include "base/writer.h"

#include <assert.h>
#include <stdio.h>
#include <wchar.h>

/* A cell is a code point, with a style in its top byte. Code 0 continues a wide character. */
#define STYLE_SHIFT 24
#define BLANK ((uint32_t)' ')

#define TEXT_SIZE (4 * NB_SCREEN_COLUMN_LIMIT + 16) /* bytes for a full row of UTF-8 */
#define MAX_BYTES_PER_CELL 48                       /* for a cursor move, a style and a character */

/* The parameters of each style's SGR sequence, for each nb_palette. */
static const char *const sgr_codes[NB_STYLE_COUNT][3] = {
    [NB_STYLE_PLAIN] = {"", "", ""},
    [NB_STYLE_FAINT] = {"", "36", "38;5;244"},
    [NB_STYLE_STRONG] = {"1", "1", "1"},
    [NB_STYLE_ALARM] = {"1;7", "1;37;41", "1;97;48;5;160"},
    [NB_STYLE_BAR] = {"7", "7", "38;5;252;48;5;237"},
    [NB_STYLE_TAB] = {"1", "1", "30;48;5;220"},
    [NB_STYLE_CURSOR] = {"7", "1;7", "1;97;48;5;25"},
    [NB_STYLE_MATCH] = {"1;4", "4;30;45", "30;48;5;177"},
    [NB_STYLE_GROUP] = {"", "", "30;48;5;250"},
    [NB_STYLE_MARK] = {"", "30;41", "30;48;5;181"},
    [NB_STYLE_KERNEL] = {"", "30;46", "30;48;5;117"},
    [NB_STYLE_KERNEL + 1] = {"", "30;46", "30;48;5;152"},
    [NB_STYLE_PYTHON] = {"", "30;42", "30;48;5;114"},
    [NB_STYLE_PYTHON + 1] = {"", "30;42", "30;48;5;150"},
    [NB_STYLE_USER] = {"", "30;43", "30;48;5;221"},
    [NB_STYLE_USER + 1] = {"", "30;43", "30;48;5;215"},
    [NB_STYLE_USER + 2] = {"", "30;43", "30;48;5;222"},
    [NB_STYLE_USER + 3] = {"", "30;43", "30;48;5;209"},
};

static enum nb_style style_of(uint32_t cell)
{
    return cell >> STYLE_SHIFT;
}

static uint32_t code_of(uint32_t cell)
{
    return cell & ((1U << STYLE_SHIFT) - 1);
}

static void blank(const struct nb_screen *screen, uint32_t *cells)
{
    for (unsigned i = 0; i < screen->columns * screen->rows; i++)
        cells[i] = BLANK;
}

void nb_screen_init(struct nb_screen *screen, struct nb_arena *arena, enum nb_palette palette,
                    bool is_utf8)
{
    *screen = (struct nb_screen){.palette = palette, .is_utf8 = is_utf8};
    screen->wanted = nb_arena_take(arena, NB_SCREEN_MEMORY / 2);
    screen->shown = nb_arena_take(arena, NB_SCREEN_MEMORY / 2);
}

void nb_screen_resize(struct nb_screen *screen, unsigned columns, unsigned rows)
{
    screen->columns = NB_MIN(NB_MAX(columns, 1), NB_SCREEN_COLUMN_LIMIT);
    screen->rows = NB_MIN(NB_MAX(rows, 1), (unsigned)NB_SCREEN_CELLS / screen->columns);
    screen->needs_clearing = true;
    blank(screen, screen->shown);
    blank(screen, screen->wanted);
}

void nb_screen_clear(struct nb_screen *screen)
{
    blank(screen, screen->wanted);
}

/* ---- Text ---- */

/* Decodes the next character of clean text, and returns its width in cells. For a terminal without
 * UTF-8, a character beyond ASCII is replaced, since some of its bytes would be control codes. */
static unsigned next_character(const struct nb_screen *screen, const char **at, uint32_t *code)
{
    uint8_t first = (uint8_t) * (*at)++;
    unsigned length = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    *code = length == 1 ? first : first & 0x7fU >> length;
    for (unsigned i = 1; i < length; i++)
        *code = *code << 6 | (*(*at)++ & 0x3f);
    int width = length == 1 ? 1 : screen->is_utf8 ? wcwidth((wchar_t)*code) : 0;
    if (width <= 0)
        *code = *code == 0xb5 ? 'u' : '?'; /* as in µs */
    return (unsigned)NB_MAX(width, 1);
}

unsigned nb_screen_measure(const struct nb_screen *screen, const char *text)
{
    char clean[TEXT_SIZE];
    unsigned width = 0;
    nb_text_clean(text, strlen(text), clean, sizeof(clean));
    for (const char *at = clean; *at;)
        width += next_character(screen, &at, &(uint32_t){0});
    return width;
}

/* Returns the first style that looks the same in this palette, to avoid sending a change. */
static enum nb_style canonical_style(const struct nb_screen *screen, enum nb_style style)
{
    enum nb_style first = 0;
    while (strcmp(sgr_codes[first][screen->palette], sgr_codes[style][screen->palette]) != 0)
        first++;
    return first;
}

void nb_screen_put(struct nb_screen *screen, struct nb_screen_span span, enum nb_style style,
                   const char *text)
{
    if (span.row >= screen->rows || span.column >= screen->columns)
        return;
    char clean[TEXT_SIZE];
    const uint32_t styled = (uint32_t)canonical_style(screen, style) << STYLE_SHIFT;
    uint32_t *const row = screen->wanted + (size_t)span.row * screen->columns;
    uint32_t *cell = row + span.column;
    uint32_t *const end = cell + NB_MIN(span.width, screen->columns - span.column);
    if (cell < end && code_of(*cell) == 0) /* never leave half of a wide character */
        cell[-1] = BLANK;
    if (end < row + screen->columns && code_of(*end) == 0)
        *end = BLANK;

    nb_text_clean(text, strlen(text), clean, sizeof(clean));
    for (const char *at = clean; cell < end;) {
        uint32_t code = BLANK;
        unsigned width = *at ? next_character(screen, &at, &code) : 1;
        if (cell + width + (*at != '\0') > end) {
            bool has_tilde = span.width > 3;
            code = has_tilde ? '~' : width == 1 ? code : BLANK;
            width = 1;
            at = "";
        }
        *cell++ = styled | code;
        if (width == 2)
            *cell++ = styled;
    }
}

enum nb_style nb_screen_style_at(const struct nb_screen *screen, unsigned row, unsigned column)
{
    return row < screen->rows && column < screen->columns
               ? style_of(screen->wanted[row * screen->columns + column])
               : NB_STYLE_PLAIN;
}

/* ---- Bytes ---- */

static void send_style(struct nb_screen *screen, struct nb_writer *out, enum nb_style style)
{
    const char *sgr = sgr_codes[style][screen->palette];
    if (style == screen->style)
        return;
    nb_writer_text(out, *sgr && screen->style != NB_STYLE_PLAIN ? "\033[0;" : "\033[");
    nb_writer_text(out, sgr);
    nb_writer_text(out, "m");
    screen->style = style;
}

static void send_move(struct nb_screen *screen, struct nb_writer *out, unsigned cell)
{
    char text[32];
    assert(screen->columns > 0);
    if (cell == screen->cursor)
        return;
    if (cell > screen->cursor && cell / screen->columns == screen->cursor / screen->columns)
        snprintf(text, sizeof(text), "\033[%uC", cell - screen->cursor);
    else
        snprintf(text, sizeof(text), "\033[%u;%uH", cell / screen->columns + 1,
                 cell % screen->columns + 1);
    nb_writer_text(out, text);
    screen->cursor = cell;
}

static void send_code(struct nb_writer *out, uint32_t code)
{
    unsigned more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    nb_writer_le(out, (more ? 0xff80U >> more : 0) | code >> 6 * more, 1);
    while (more-- > 0)
        nb_writer_le(out, 0x80 | (code >> 6 * more & 0x3f), 1);
}

/* Sends one cell, or clears the rest of its row. Returns the index of the next cell to compare. */
static unsigned send_cell(struct nb_screen *screen, struct nb_writer *out, unsigned cell)
{
    const unsigned row_end = (cell / screen->columns + 1) * screen->columns;
    const uint32_t code = code_of(screen->wanted[cell]);
    unsigned next = cell;
    while (next < row_end && screen->wanted[next] == BLANK)
        next++;
    send_move(screen, out, cell);
    send_style(screen, out, style_of(screen->wanted[cell]));
    if (next == row_end) {
        nb_writer_text(out, "\033[K");
    } else {
        next = cell + 1 + (cell + 1 < row_end && code_of(screen->wanted[cell + 1]) == 0);
        send_code(out, code);
        /* Terminals disagree about the margin, and about the widths of rare characters. */
        screen->cursor = next == row_end || code >= 0x80 ? NB_NONE : next;
    }
    memcpy(screen->shown + cell, screen->wanted + cell, (next - cell) * sizeof(*screen->shown));
    return next;
}

size_t nb_screen_changes(struct nb_screen *screen, char *bytes, size_t capacity)
{
    struct nb_writer out = nb_writer_over(bytes, capacity);
    if (screen->needs_clearing) {
        nb_writer_text(&out, "\033[m\033[2J");
        screen->needs_clearing = false;
        screen->cursor = NB_NONE;
        screen->style = NB_STYLE_PLAIN;
    }
    for (unsigned cell = 0;
         cell < screen->columns * screen->rows && out.size + MAX_BYTES_PER_CELL <= capacity;)
        cell =
            screen->wanted[cell] == screen->shown[cell] ? cell + 1 : send_cell(screen, &out, cell);
    return out.size;
}
