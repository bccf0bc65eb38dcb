/* The live view in a terminal, on a thread of its own. A slow or stalled line holds up nothing: the
 * picture that it gets next is always the latest. */
#pragma once

#include "os/thread.h"
#include "tui/layout.h"
#include "tui/terminal.h"

#define NB_TUI_STACK_SIZE (36 * NB_KIB)
#define NB_TUI_FILES 9

struct nb_tui {
    struct nb_live_trees live;
    struct nb_run_status status; /* under its lock */
    int quit_fd;                 /* readable once the user has had enough */

    struct nb_terminal *terminal;
    struct nb_thread worker;
    int niceness;
    int refresh_fd, stop_fd, signal_fd;

    /* The thread's own. */
    struct nb_layout layout;
    struct nb_keys keys;
    uint64_t escape_ns, output_ns; /* when a lone Escape counts, and new output is drawn */
    size_t sent, size;
    char bytes[NB_KIB];
};

/* What it needs beside the call trees, of which it has one for each type and one more. */
size_t nb_tui_overhead(void);

/* Lives in the arena, and takes all of it. `title` must last. */
struct nb_tui *nb_tui_new(struct nb_arena *arena, uint32_t types, enum nb_update_mode mode,
                          const char *title);

/* Before there is another thread, since it blocks signals. These two set errno on failure. */
NB_MUST_CHECK bool nb_tui_open(struct nb_tui *tui, struct nb_terminal *terminal);
NB_MUST_CHECK bool nb_tui_start(struct nb_tui *tui, int niceness);

/* After the live call trees or the status have changed. */
void nb_tui_refresh(struct nb_tui *tui);

/* Gives the terminal back, with the output that was kept from it. */
void nb_tui_stop(struct nb_tui *tui);
void nb_tui_close(struct nb_tui *tui);
