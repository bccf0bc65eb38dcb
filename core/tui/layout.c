#include "tui/layout.h"

#include "render/render.h"

#include <inttypes.h>
#include <stdio.h>

#define LEAST_ROWS 5

/* A name takes over 200 bytes of a tally, and has a row of 4. */
#define ROWS_PERCENT 2

static const char *const help[][2] = {
    {"arrows, hjkl", "move; also PgUp, PgDn, and Home and End or g and G"},
    {"Enter", "zoom to the frame; in a table, to the row's widest frame"},
    {"Esc", "end the search, or else the zoom"},
    {"/", "search; n goes to the next match, and a table keeps only those"},
    {"Tab", "the next view; or 1 to 4"},
    {"t", "the next sample type"},
    {"s", "order the top functions by self or by total"},
    {"z", "freeze the picture; sampling goes on"},
    {"Ctrl-L", "draw everything again"},
    {"Ctrl-Z", "suspend; fg brings the picture back"},
    {"q, Ctrl-C", "stop"},
};

size_t nb_panel_size(size_t tally_size)
{
    return tally_size + nb_percent(tally_size, ROWS_PERCENT);
}

void nb_panel_init(struct nb_panel *panel, struct nb_arena *arena, const struct nb_live *live,
                   const char *title)
{
    panel->title = title;
    panel->live = live;
    panel->type = (enum nb_type)__builtin_ctz(live->tallies.types);
    struct nb_arena same = nb_arena_split(arena, live->tallies.of[panel->type].memory.left);
    nb_tally_init(&panel->tally, &same);
    panel->tally.type = panel->type;
    panel->charts[0].rows = panel->charts[1].rows =
        nb_arena_take(arena, panel->tally.names.capacity * sizeof(uint32_t));
    panel->charts[1].is_of_processes = true;
}

static struct nb_pane pane_of(struct nb_panel *panel)
{
    return (struct nb_pane){&panel->screen,
                            1,
                            NB_MAX(panel->screen.rows, LEAST_ROWS) - 2,
                            &panel->tally,
                            panel->live->weight,
                            panel->search};
}

/* ---- Keys ---- */

static void type_search(struct nb_panel *panel, const struct nb_pane *pane, unsigned key)
{
    size_t size = strlen(panel->search);
    panel->is_typing = key != NB_KEY_ENTER && key != NB_KEY_ESCAPE;
    if (key == NB_KEY_ESCAPE || key == NB_KEY_ERASE_LINE) {
        size = 0;
    } else if (key == NB_KEY_ERASE) {
        while (size > 0 && (panel->search[--size] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key < NB_KEY_UP && size + 1 < sizeof(panel->search)) {
        panel->search[size++] = (char)key;
    } else if (key == NB_KEY_ENTER && panel->tab == NB_TAB_FLAME) {
        nb_flame_find(&panel->flame, pane);
    }
    panel->search[size] = '\0';
}

static void next_type(struct nb_panel *panel)
{
    do
        panel->type = (panel->type + 1) % NB_TYPE_COUNT;
    while (!nb_types_have(panel->live->tallies.types, panel->type));
    panel->wants_copy = panel->type != panel->tally.type;
    panel->is_frozen &= !panel->wants_copy;
}

static void press_in_view(struct nb_panel *panel, const struct nb_pane *pane, unsigned key)
{
    struct nb_chart *chart = &panel->charts[panel->tab == NB_TAB_PROCESSES];
    uint32_t names[2];
    if (panel->tab == NB_TAB_FLAME) {
        nb_flame_press(&panel->flame, pane, key);
    } else if (panel->tab == NB_TAB_OUTPUT) {
        nb_scrollback_press(&panel->scrollback, pane, key);
    } else if (key != NB_KEY_ENTER) {
        nb_chart_press(chart, pane, key);
    } else {
        nb_chart_choice(chart, pane, names);
        if (nb_flame_show(&panel->flame, pane, names[0]) ||
            nb_flame_show(&panel->flame, pane, names[1]))
            panel->tab = NB_TAB_FLAME;
    }
}

static unsigned unalias(unsigned key)
{
    static const char letters[] = "kjlhgG";
    const char *letter = key < NB_KEY_UP ? strchr(letters, (int)key) : NULL;
    return letter ? NB_KEY_UP + (unsigned)(letter - letters) : key;
}

static void press_command(struct nb_panel *panel, const struct nb_pane *pane, unsigned key)
{
    if (key == NB_KEY_TAB || key == NB_KEY_BACK_TAB) {
        panel->tab = (panel->tab + (key == NB_KEY_TAB ? 1 : NB_TAB_COUNT - 1)) % NB_TAB_COUNT;
    } else if (key >= '1' && key < '1' + NB_TAB_COUNT) {
        panel->tab = key - '1';
    } else if (key == '/' || (key == NB_KEY_ESCAPE && panel->search[0])) {
        panel->search[0] = '\0';
        panel->is_typing = key == '/';
    } else if (key == 'z') {
        panel->is_frozen = !panel->is_frozen;
        panel->wants_copy = !panel->is_frozen;
    } else if (key == 't') {
        next_type(panel);
    } else if (key == '?') {
        panel->shows_help = true;
    } else {
        press_in_view(panel, pane, unalias(key));
    }
}

void nb_panel_press(void *context, unsigned key)
{
    struct nb_panel *panel = context;
    struct nb_pane pane = pane_of(panel);
    if (key == NB_KEY_REDRAW)
        panel->wants_redraw = true;
    else if (key == NB_KEY_SUSPEND)
        panel->wants_suspend = true;
    else if (key == NB_KEY_INTERRUPT || (key == 'q' && !panel->is_typing && !panel->shows_help))
        panel->wants_out = true;
    else if (panel->shows_help)
        panel->shows_help = false;
    else if (panel->is_typing)
        type_search(panel, &pane, key);
    else
        press_command(panel, &pane, key);
}

/* ---- Drawing ---- */

/* These two take the text's room from one end of the span. */
static void put_left(struct nb_screen *screen, struct nb_span *span, enum nb_style style,
                     const char *text)
{
    unsigned width = nb_screen_measure(screen, text);
    width = NB_MIN(width, span->width);
    nb_screen_put(screen, (struct nb_span){span->row, span->column, width}, style, text);
    span->column += width;
    span->width -= width;
}

static void put_right(struct nb_screen *screen, struct nb_span *span, enum nb_style style,
                      const char *text)
{
    unsigned width = nb_screen_measure(screen, text);
    width = NB_MIN(width, span->width);
    span->width -= width;
    nb_screen_put(screen, (struct nb_span){span->row, span->column + span->width, width}, style,
                  text);
}

static void draw_tabs(struct nb_panel *panel, const struct nb_pane *pane)
{
    const char *const names[] = {" Flame ", " Top ", " Processes ",
                                 panel->scrollback.has_news ? " Output*" : " Output "};
    struct nb_screen *screen = &panel->screen;
    struct nb_span span = {0, 0, screen->columns};
    char amount[NB_AMOUNT_SIZE];
    char text[2 * NB_AMOUNT_SIZE];
    nb_screen_put(screen, span, NB_STYLE_BAR, "");
    for (enum nb_tab tab = 0; tab < NB_TAB_COUNT; tab++)
        put_left(screen, &span, tab == panel->tab ? NB_STYLE_TAB : NB_STYLE_BAR, names[tab]);
    snprintf(text, sizeof(text), "  %s: %s ", nb_type_name(panel->tally.type),
             nb_render_amount(panel->tally.type, nb_pane_value(pane, nb_pane_total(pane)), amount));
    put_right(screen, &span, NB_STYLE_BAR, text);
    put_left(screen, &span, NB_STYLE_BAR, "  ");
    put_left(screen, &span, NB_STYLE_BAR, panel->title);
}

static void draw_status(struct nb_panel *panel)
{
    static const char *const modes[] = {"", "  reset", "  decay"};
    const struct nb_run_status *status = &panel->status;
    struct nb_screen *screen = &panel->screen;
    struct nb_span span = {screen->rows - 1, 0, screen->columns};
    char text[96];
    nb_screen_put(screen, span, NB_STYLE_BAR, "");
    snprintf(text, sizeof(text), "%s  %" PRIu64 " s  %.1f MiB ", modes[panel->live->mode],
             status->duration_ns / NB_NS_PER_S, (double)status->memory_bytes / NB_MIB);
    put_right(screen, &span, NB_STYLE_BAR, text);
    snprintf(text, sizeof(text), " %" PRIu64 " dropped ", status->dropped);
    put_right(screen, &span, NB_STYLE_ALARM, status->dropped ? text : "");
    put_right(screen, &span, NB_STYLE_TAB,
              panel->is_frozen    ? " frozen "
              : status->has_ended ? " ended "
                                  : "");

    if (panel->is_typing || panel->search[0])
        snprintf(text, sizeof(text), " /%s%s", panel->search, panel->is_typing ? "_" : "");
    else
        snprintf(text, sizeof(text), " ? help  q quit  / search  Enter zoom  Tab view%s",
                 nb_types_count(panel->live->tallies.types) > 1 ? "  t type" : "");
    put_left(screen, &span, NB_STYLE_BAR, text);
}

static void draw_help(const struct nb_pane *pane)
{
    for (unsigned i = 0; i < NB_COUNT(help) && i + 1 < pane->rows; i++) {
        nb_screen_put(pane->screen, (struct nb_span){pane->top + 1 + i, 1, 14}, NB_STYLE_STRONG,
                      help[i][0]);
        nb_screen_put(pane->screen, (struct nb_span){pane->top + 1 + i, 15, 65}, NB_STYLE_PLAIN,
                      help[i][1]);
    }
}

void nb_panel_draw(struct nb_panel *panel)
{
    struct nb_pane pane = pane_of(panel);
    nb_screen_wipe(&panel->screen);
    if (panel->shows_help)
        draw_help(&pane);
    else if (panel->tab == NB_TAB_FLAME)
        nb_flame_draw(&panel->flame, &pane);
    else if (panel->tab == NB_TAB_OUTPUT)
        nb_scrollback_draw(&panel->scrollback, &pane);
    else
        nb_chart_draw(&panel->charts[panel->tab == NB_TAB_PROCESSES], &pane);
    draw_tabs(panel, &pane);
    draw_status(panel);
}
