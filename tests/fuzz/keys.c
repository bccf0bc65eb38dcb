/* Any bytes as keys, as a command's output and as names, on a screen of any size. */
#include "fuzz.h"
#include "tui/tui.h"

#include "base/text.h"

static void add_stacks(struct nb_call_tree *tree, const uint8_t *data, size_t size)
{
    char names[8][16];
    struct nb_call_tree_name path[NB_COUNT(names) + 1];
    for (size_t at = 0; at + 12 < size; at += 5) {
        path[0] = nb_call_tree_group(data[at] % 4 ? NB_LIVE_STACKS : NB_LIVE_PROCESSES);
        for (size_t i = 0; i < NB_COUNT(names); i++) {
            nb_text_clean((const char *)data + at + i, 1 + i / 2, names[i], sizeof(names[i]));
            path[i + 1] = (struct nb_call_tree_name){names[i], data[at + i] % 4, NB_FILE_NONE, 0};
        }
        nb_call_tree_add(tree, path, 2 + data[at + 1] % NB_COUNT(names), data[at + 2]);
    }
}

/* Nothing but our own sequences, and text. */
static void check_changes(struct nb_screen *screen)
{
    char bytes[256];
    for (size_t size; (size = nb_screen_changes(screen, bytes, sizeof(bytes) - 1)) > 0;) {
        bytes[size] = '\0';
        for (char *at = bytes; (at = strchr(at, '\033')); *at = ' ')
            assert(at[1] == '[' && strchr("CHJKm", at[2 + strspn(at + 2, "0123456789;")]));
        assert(strlen(bytes) == size && nb_text_is_clean(bytes));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[260 * NB_KIB];
    struct nb_arena arena = nb_arena_over(memset(memory, 0, sizeof(memory)), sizeof(memory));
    if (size < 2 || size > 256)
        return 0;
    struct nb_tui *tui = nb_tui_new(&arena, 1, data[0] % 3, "title");
    struct nb_layout *layout = &tui->layout;
    layout->screen.is_utf8 = data[0] & 1;
    layout->screen.palette = data[1] % 3;
    nb_screen_resize(&layout->screen, data[0] % 90, data[1] % 30);
    add_stacks(&layout->tree, data, size);
    nb_scrollback_append(&layout->scrollback, (const char *)data, size, layout->screen.columns);
    for (size_t at = 0; at < size; at += 16) {
        nb_keys_feed(&tui->keys, data + at, NB_MIN(16, size - at));
        nb_layout_draw(layout);
        check_changes(&layout->screen);
    }
    return 0;
}
