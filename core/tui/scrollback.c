#include "tui/scrollback.h"

#define TAB_WIDTH 8

static char *current_line(struct nb_scrollback *scrollback)
{
    return scrollback->lines[scrollback->count % NB_SCROLLBACK_LINES];
}

static void end_line(struct nb_scrollback *scrollback)
{
    scrollback->count++;
    scrollback->size = 0;
    current_line(scrollback)[0] = '\0';
}

static void append(struct nb_scrollback *scrollback, char byte, unsigned width)
{
    bool is_within_character = (byte & 0xc0) == 0x80;
    if (scrollback->size >= NB_MIN(width, NB_SCROLLBACK_WIDTH) + (is_within_character ? 3U : 0))
        end_line(scrollback);
    current_line(scrollback)[scrollback->size++] = byte;
    current_line(scrollback)[scrollback->size] = '\0';
}

/* A progress line, which overwrites itself after a carriage return, keeps only its latest state. */
void nb_scrollback_append(struct nb_scrollback *scrollback, const char *bytes, size_t size,
                          unsigned width)
{
    for (const char *at = bytes; at < bytes + size; at++) {
        if (scrollback->follows_return && *at != '\n' && *at != '\r')
            current_line(scrollback)[scrollback->size = 0] = '\0';
        scrollback->follows_return = *at == '\r';
        if (*at == '\n')
            end_line(scrollback);
        else if (*at == '\t')
            for (size_t n = TAB_WIDTH - scrollback->size % TAB_WIDTH; n > 0; n--)
                append(scrollback, ' ', width);
        else if (*at != '\r' && *at != '\0')
            append(scrollback, *at, width);
    }
    scrollback->has_unread |= size > 0;
}

uint64_t nb_scrollback_lost(const struct nb_scrollback *scrollback)
{
    return scrollback->count - NB_MIN(scrollback->count, NB_SCROLLBACK_LINES - 1);
}

uint32_t nb_scrollback_count(const struct nb_scrollback *scrollback)
{
    return (uint32_t)(scrollback->count - nb_scrollback_lost(scrollback)) + (scrollback->size > 0);
}

const char *nb_scrollback_line(const struct nb_scrollback *scrollback, uint32_t index)
{
    return scrollback->lines[(nb_scrollback_lost(scrollback) + index) % NB_SCROLLBACK_LINES];
}

static uint32_t hidden_lines(const struct nb_scrollback *scrollback, const struct nb_pane *pane)
{
    uint32_t count = nb_scrollback_count(scrollback);
    return count - NB_MIN(count, pane->rows);
}

static uint32_t first_line(const struct nb_scrollback *scrollback, const struct nb_pane *pane)
{
    uint32_t hidden = hidden_lines(scrollback, pane);
    return hidden - NB_MIN(scrollback->scrolled_up, hidden);
}

void nb_scrollback_draw(struct nb_scrollback *scrollback, const struct nb_pane *pane)
{
    const uint32_t first = first_line(scrollback, pane);
    const uint32_t count = nb_scrollback_count(scrollback);
    scrollback->has_unread = false;
    for (uint32_t row = 0; row < NB_MIN(pane->rows, count - first); row++)
        nb_screen_put(pane->screen, nb_pane_row(pane, row), NB_STYLE_PLAIN,
                      nb_scrollback_line(scrollback, first + row));
    if (count == 0)
        nb_screen_put(pane->screen, nb_pane_row(pane, 1), NB_STYLE_FAINT,
                      "  The command's output and nanobee's messages come here.");
}

void nb_scrollback_press(struct nb_scrollback *scrollback, const struct nb_pane *pane, unsigned key)
{
    uint32_t hidden = hidden_lines(scrollback, pane);
    scrollback->scrolled_up =
        hidden - nb_pane_move(pane, first_line(scrollback, pane), hidden + 1, key);
}
