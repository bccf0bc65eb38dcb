/* The live view in a terminal, on a thread of its own. A slow or stalled terminal holds up nothing,
 * and is always sent the latest picture next. All memory but the stack is in the caller's arena. */
#pragma once

#include "os/thread.h"
#include "tui/layout.h"
#include "tui/terminal.h"

#define NB_TUI_STACK_SIZE (36 * NB_KIB) /* tools/size.py checks it against the call graph */
#define NB_TUI_FILES 9                  /* descriptors: five in nb_terminal, and four below */

struct nb_tui {
    struct nb_live_trees live;
    struct nb_run_status status; /* guarded by `live.lock` */
    int quit_fd;                 /* readable once the user has asked to quit */

    struct nb_terminal *terminal;
    struct nb_thread worker;
    int niceness;
    int refresh_fd, stop_fd, signal_fd;

    /* Only the view's thread uses the rest. */
    struct nb_layout layout;
    struct nb_keys keys;
    uint64_t escape_ns, output_ns; /* deadlines: for a lone Escape, and to draw new output */
    size_t sent, size;             /* of `bytes`, which are on their way to the terminal */
    char bytes[NB_KIB];
};

/* Returns the bytes needed besides the call trees, of which there is one a type, and one more. */
size_t nb_tui_overhead(void);

/* Creates the view in the arena, and takes all of the arena. `title` is borrowed. */
struct nb_tui *nb_tui_new(struct nb_arena *arena, uint32_t types, enum nb_update_mode mode,
                          const char *title);

/* nb_tui_open blocks signals, so it must precede any other thread. Both set errno on failure. */
NB_MUST_CHECK bool nb_tui_open(struct nb_tui *tui, struct nb_terminal *terminal);
NB_MUST_CHECK bool nb_tui_start(struct nb_tui *tui, int niceness);

/* Call this after the live call trees or the status have changed. */
void nb_tui_refresh(struct nb_tui *tui);

/* Stops the thread, restores the terminal, and prints the output that was held back. */
void nb_tui_stop(struct nb_tui *tui);
void nb_tui_close(struct nb_tui *tui);
