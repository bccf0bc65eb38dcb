#include "tui/layout.h"

#include "render/formats.h"

#include <inttypes.h>
#include <stdio.h>

#define MIN_ROWS 5

/* The tables' memory, in percent of a call tree's: a name takes over 200 bytes, and its row 4. */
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
    {"mouse", "a click selects, a second click zooms, and the wheel moves"},
    {"Ctrl-L", "draw everything again"},
    {"Ctrl-Z", "suspend; fg brings the picture back"},
    {"q, Ctrl-C", "stop"},
};

static const char *const tab_names[NB_TAB_COUNT] = {" Flame ", " Top ", " Processes ", " Output "};

size_t nb_layout_size(size_t tree_size)
{
    return tree_size + nb_percent(tree_size, ROWS_PERCENT);
}

void nb_layout_init(struct nb_layout *layout, struct nb_arena *arena,
                    const struct nb_live_trees *live, const char *title)
{
    layout->title = title;
    layout->live = live;
    layout->type = (enum nb_type)__builtin_ctz(live->trees.types);
    struct nb_arena tree_memory = nb_arena_split(arena, live->trees.of[layout->type].memory.left);
    nb_call_tree_init(&layout->tree, &tree_memory);
    layout->tree.type = layout->type;
    layout->tables[0].rows = layout->tables[1].rows =
        nb_arena_take(arena, layout->tree.names.capacity * sizeof(uint32_t));
    layout->tables[1].is_of_processes = true;
}

static struct nb_pane pane_of(struct nb_layout *layout)
{
    return (struct nb_pane){&layout->screen,
                            1,
                            NB_MAX(layout->screen.rows, MIN_ROWS) - 2,
                            &layout->tree,
                            layout->live->weight,
                            layout->search};
}

/* ---- Keys ---- */

static void type_search(struct nb_layout *layout, const struct nb_pane *pane, unsigned key)
{
    size_t size = strlen(layout->search);
    layout->is_typing = key != NB_KEY_ENTER && key != NB_KEY_ESCAPE;
    if (key == NB_KEY_ESCAPE || key == NB_KEY_ERASE_LINE) {
        size = 0;
    } else if (key == NB_KEY_ERASE) {
        while (size > 0 && (layout->search[--size] & 0xc0) == 0x80)
            continue;
    } else if (key >= ' ' && key < NB_KEY_UP && size + 1 < sizeof(layout->search)) {
        layout->search[size++] = (char)key;
    } else if (key == NB_KEY_ENTER && layout->tab == NB_TAB_FLAME) {
        nb_flame_find(&layout->flame, pane);
    }
    layout->search[size] = '\0';
}

static void next_type(struct nb_layout *layout)
{
    do
        layout->type = (layout->type + 1) % NB_TYPE_COUNT;
    while (!nb_types_have(layout->live->trees.types, layout->type));
    layout->wants_copy = layout->type != layout->tree.type;
    layout->is_frozen &= !layout->wants_copy;
}

static void press_in_view(struct nb_layout *layout, const struct nb_pane *pane, unsigned key)
{
    struct nb_table_view *table = &layout->tables[layout->tab == NB_TAB_PROCESSES];
    uint32_t names[2];
    if (layout->tab == NB_TAB_FLAME) {
        nb_flame_press(&layout->flame, pane, key);
    } else if (layout->tab == NB_TAB_OUTPUT) {
        nb_scrollback_press(&layout->scrollback, pane, key);
    } else if (key != NB_KEY_ENTER && key < NB_KEY_CLICK) {
        nb_table_view_press(table, pane, key);
    } else if (key == NB_KEY_ENTER || nb_table_view_click(table, pane, key)) {
        nb_table_view_selected(table, pane, names);
        if (nb_flame_zoom_to(&layout->flame, pane, names[0]) ||
            nb_flame_zoom_to(&layout->flame, pane, names[1]))
            layout->tab = NB_TAB_FLAME;
    }
}

static unsigned unalias(unsigned key)
{
    static const char letters[] = "kjlhgG";
    const char *letter = key < NB_KEY_UP ? strchr(letters, (int)key) : NULL;
    return letter ? NB_KEY_UP + (unsigned)(letter - letters) : key;
}

static void click_tab(struct nb_layout *layout, size_t column)
{
    enum nb_tab tab = 0;
    for (; tab < NB_TAB_COUNT && column >= strlen(tab_names[tab]); tab++)
        column -= strlen(tab_names[tab]);
    layout->tab = tab < NB_TAB_COUNT ? tab : layout->tab;
}

static void press_command(struct nb_layout *layout, const struct nb_pane *pane, unsigned key)
{
    if (key >= NB_KEY_CLICK && nb_click_row(key) == 0) {
        click_tab(layout, nb_click_column(key));
    } else if (key == NB_KEY_TAB || key == NB_KEY_BACK_TAB) {
        layout->tab = (layout->tab + (key == NB_KEY_TAB ? 1 : NB_TAB_COUNT - 1)) % NB_TAB_COUNT;
    } else if (key >= '1' && key < '1' + NB_TAB_COUNT) {
        layout->tab = key - '1';
    } else if (key == '/' || (key == NB_KEY_ESCAPE && layout->search[0])) {
        layout->search[0] = '\0';
        layout->is_typing = key == '/';
    } else if (key == 'z') {
        layout->is_frozen = !layout->is_frozen;
        layout->wants_copy = !layout->is_frozen;
    } else if (key == 't') {
        next_type(layout);
    } else if (key == '?') {
        layout->shows_help = true;
    } else {
        press_in_view(layout, pane, unalias(key));
    }
}

void nb_layout_press(void *context, unsigned key)
{
    struct nb_layout *layout = context;
    struct nb_pane pane = pane_of(layout);
    if (key == NB_KEY_REDRAW)
        layout->wants_redraw = true;
    else if (key == NB_KEY_SUSPEND)
        layout->wants_suspend = true;
    else if (key == NB_KEY_INTERRUPT || (key == 'q' && !layout->is_typing && !layout->shows_help))
        layout->wants_quit = true;
    else if (layout->shows_help)
        layout->shows_help = false;
    else if (layout->is_typing)
        type_search(layout, &pane, key);
    else
        press_command(layout, &pane, key);
}

/* ---- Drawing ---- */

/* These two draw `text` at one end of the span, and shrink the span by its width. */
static void put_left(struct nb_screen *screen, struct nb_screen_span *span, enum nb_style style,
                     const char *text)
{
    unsigned width = nb_screen_measure(screen, text);
    width = NB_MIN(width, span->width);
    nb_screen_put(screen, (struct nb_screen_span){span->row, span->column, width}, style, text);
    span->column += width;
    span->width -= width;
}

static void put_right(struct nb_screen *screen, struct nb_screen_span *span, enum nb_style style,
                      const char *text)
{
    unsigned width = nb_screen_measure(screen, text);
    width = NB_MIN(width, span->width);
    span->width -= width;
    nb_screen_put(screen, (struct nb_screen_span){span->row, span->column + span->width, width},
                  style, text);
}

static void draw_tabs(struct nb_layout *layout, const struct nb_pane *pane)
{
    struct nb_screen *screen = &layout->screen;
    struct nb_screen_span span = {0, 0, screen->columns};
    char amount[NB_AMOUNT_SIZE];
    char text[2 * NB_AMOUNT_SIZE];
    nb_screen_put(screen, span, NB_STYLE_BAR, "");
    for (enum nb_tab tab = 0; tab < NB_TAB_COUNT; tab++)
        put_left(screen, &span, tab == layout->tab ? NB_STYLE_TAB : NB_STYLE_BAR,
                 tab == NB_TAB_OUTPUT && layout->scrollback.has_unread ? " Output*"
                                                                       : tab_names[tab]);
    snprintf(text, sizeof(text), "  %s: %s ", nb_type_name(layout->tree.type),
             nb_render_amount(layout->tree.type, nb_pane_value(pane, nb_pane_total(pane)), amount));
    put_right(screen, &span, NB_STYLE_BAR, text);
    put_left(screen, &span, NB_STYLE_BAR, "  ");
    put_left(screen, &span, NB_STYLE_BAR, layout->title);
}

static void draw_status(struct nb_layout *layout)
{
    static const char *const modes[] = {"", "  reset", "  decay"};
    const struct nb_run_status *status = &layout->status;
    struct nb_screen *screen = &layout->screen;
    struct nb_screen_span span = {screen->rows - 1, 0, screen->columns};
    char text[96];
    nb_screen_put(screen, span, NB_STYLE_BAR, "");
    snprintf(text, sizeof(text), "%s  %" PRIu64 " s  %.1f MiB ", modes[layout->live->mode],
             status->duration_ns / NB_NS_PER_S, (double)status->memory_bytes / NB_MIB);
    if (status->is_stored)
        snprintf(text, sizeof(text), "from the store  %" PRIu64 " s ",
                 status->duration_ns / NB_NS_PER_S);
    put_right(screen, &span, NB_STYLE_BAR, text);
    snprintf(text, sizeof(text), " %" PRIu64 " dropped ", status->dropped);
    put_right(screen, &span, NB_STYLE_ALARM, status->dropped ? text : "");
    put_right(screen, &span, NB_STYLE_ALARM, status->has_mixed_rates ? " mixed sample rates " : "");
    put_right(screen, &span, NB_STYLE_TAB,
              layout->is_frozen   ? " frozen "
              : status->has_ended ? " ended "
                                  : "");

    if (layout->is_typing || layout->search[0])
        snprintf(text, sizeof(text), " /%s%s", layout->search, layout->is_typing ? "_" : "");
    else
        snprintf(text, sizeof(text), " ? help  q quit  / search  Enter zoom  Tab view%s",
                 nb_types_count(layout->live->trees.types) > 1 ? "  t type" : "");
    put_left(screen, &span, NB_STYLE_BAR, text);
}

static void draw_help(const struct nb_pane *pane)
{
    for (unsigned i = 0; i < NB_COUNT(help) && i + 1 < pane->rows; i++) {
        nb_screen_put(pane->screen, (struct nb_screen_span){pane->top + 1 + i, 1, 14},
                      NB_STYLE_STRONG, help[i][0]);
        nb_screen_put(pane->screen, (struct nb_screen_span){pane->top + 1 + i, 15, 65},
                      NB_STYLE_PLAIN, help[i][1]);
    }
}

void nb_layout_draw(struct nb_layout *layout)
{
    struct nb_pane pane = pane_of(layout);
    nb_screen_clear(&layout->screen);
    if (layout->shows_help)
        draw_help(&pane);
    else if (layout->tab == NB_TAB_FLAME)
        nb_flame_draw(&layout->flame, &pane);
    else if (layout->tab == NB_TAB_OUTPUT)
        nb_scrollback_draw(&layout->scrollback, &pane);
    else
        nb_table_view_draw(&layout->tables[layout->tab == NB_TAB_PROCESSES], &pane);
    draw_tabs(layout, &pane);
    draw_status(layout);
}
