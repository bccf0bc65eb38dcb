#include "tui/keys.h"
#include "tui/screen.h"
#include "unit.h"

#define COLUMNS 40
#define ROWS 6

/* Just enough of a terminal. */
static struct {
    char cells[ROWS][COLUMNS];
    bool is_reversed[ROWS][COLUMNS];
    unsigned row, column;
    bool reverses;
} model;

static void erase(unsigned row, unsigned column)
{
    memset(model.cells[row] + column, ' ', COLUMNS - column);
    memset(model.is_reversed[row] + column, model.reverses, COLUMNS - column);
}

static const char *obey(const char *at)
{
    char *end;
    unsigned first = (unsigned)strtoul(at, &end, 10);
    unsigned last = *end == ';' ? (unsigned)strtoul(end + 1, &end, 10) : first;
    for (unsigned row = 0; *end == 'J' && row < ROWS; row++)
        erase(row, 0);
    if (*end == 'K')
        erase(model.row, model.column);
    model.reverses = *end == 'm' ? last == 7 : model.reverses;
    model.row = *end == 'H' ? first - 1 : model.row;
    model.column = *end == 'H' ? last - 1 : model.column + (*end == 'C' ? first : 0);
    return end;
}

static size_t show(struct nb_screen *screen, size_t piece)
{
    char bytes[4 * NB_KIB];
    size_t size = nb_screen_changes(screen, bytes, piece);
    for (const char *at = bytes; at < bytes + size; at++) {
        if (*at == '\033') {
            at = obey(at + 2);
            continue;
        }
        assert_true(model.row < ROWS && model.column < COLUMNS);
        model.is_reversed[model.row][model.column] = model.reverses;
        model.cells[model.row][model.column++] = *at;
    }
    return size;
}

TEST(the_terminal_comes_to_show_what_is_wanted_though_it_lags)
{
    struct nb_screen screen;
    struct nb_arena arena = test_arena(NB_SCREEN_MEMORY);
    nb_screen_init(&screen, &arena, NB_PALETTE_NONE, false);
    nb_screen_resize(&screen, COLUMNS, ROWS);
    for (int round = 0; round < 2000; round++) {
        nb_screen_put(&screen,
                      (struct nb_screen_span){pick(ROWS + 1), pick(COLUMNS + 1), pick(COLUMNS)},
                      pick(2) ? NB_STYLE_BAR : NB_STYLE_PLAIN, &"some \033words é"[pick(12)]);
        if (show(&screen, 64) > 0 && pick(2))
            continue;
        show(&screen, 4 * NB_KIB);
        assert_int_equal(show(&screen, 4 * NB_KIB), 0);
        for (unsigned cell = 0; cell < ROWS * COLUMNS; cell++) {
            unsigned row = cell / COLUMNS;
            assert_int_equal(model.cells[row][cell % COLUMNS], (char)screen.wanted[cell]);
            assert_int_equal(model.is_reversed[row][cell % COLUMNS],
                             nb_screen_style_at(&screen, row, cell % COLUMNS) == NB_STYLE_BAR);
        }
    }
}

static unsigned pressed[32];

static void note_key(void *count, unsigned key)
{
    pressed[(*(size_t *)count)++] = key;
}

TEST(keys_in_every_usual_spelling)
{
    static const char typed[] =
        "\033[A\033OB\033[1;5C\033[5~\033[1~\033OF\033[15~\033[[A\r\n\n\b\033\033j\033";
    const unsigned wanted[] = {NB_KEY_UP,    NB_KEY_DOWN,   NB_KEY_RIGHT,  NB_KEY_PAGE_UP,
                               NB_KEY_HOME,  NB_KEY_END,    NB_KEY_ENTER,  NB_KEY_ENTER,
                               NB_KEY_ERASE, NB_KEY_ESCAPE, NB_KEY_ESCAPE, 'j',
                               NB_KEY_ESCAPE};
    size_t count = 0;
    struct nb_keys keys = {note_key, .context = &count};
    nb_keys_feed(&keys, (const uint8_t *)typed, strlen(typed));
    assert_true(nb_keys_are_pending(&keys));
    nb_keys_time_out(&keys);
    assert_int_equal(count, NB_COUNT(wanted));
    assert_memory_equal(pressed, wanted, sizeof(wanted));
}

TEST(the_mouse_in_both_forms)
{
    static const char sent[] = "\033[<0;300;2M\033[<0;300;2m\033[<2;1;1M\033[<65;4;4M\033[M !q"
                               "\033[M#!q\033[M`!!\033OM";
    const unsigned wanted[] = {NB_KEY_CLICK + NB_CLICK_LIMIT + 299, NB_KEY_DOWN,
                               NB_KEY_CLICK + 80 * NB_CLICK_LIMIT, NB_KEY_UP, NB_KEY_ENTER};
    size_t count = 0;
    nb_keys_feed(&(struct nb_keys){note_key, .context = &count}, (const uint8_t *)sent,
                 strlen(sent));
    assert_int_equal(count, NB_COUNT(wanted));
    assert_memory_equal(pressed, wanted, sizeof(wanted));
}

RUN(T(the_mouse_in_both_forms), T(the_terminal_comes_to_show_what_is_wanted_though_it_lags),
    T(keys_in_every_usual_spelling))
