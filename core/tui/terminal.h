/* Takes over the user's terminal, and restores it afterwards. The caller owns the struct.
 *
 * Meanwhile, output that was meant for the terminal goes into a pipe. A small watchdog process,
 * nanobee-keeper, waits for the agent to finish with the terminal or to die. The watchdog then
 * restores the terminal if the agent has not, and forwards whatever the command still writes. */
#pragma once

#include "base/error.h"
#include "tui/screen.h"

#include <termios.h>

struct nb_terminal {
    int fd;          /* non-blocking; -1 unless it is open */
    int output[2];   /* the pipe */
    int watchdog_fd; /* each byte sent says whether the terminal needs restoring */
    int old_stderr;
    struct termios settings; /* the original ones */
    bool takes_mouse;
    bool is_active; /* from nb_terminal_redirect until nb_terminal_release */
    bool is_raw;    /* false while the shell has the terminal, as after Ctrl-Z */
};

#define NB_NO_TERMINAL                                                                             \
    {                                                                                              \
        -1, {-1, -1}, -1, .old_stderr = -1                                                         \
    }

/* Forks the watchdog, so call this before creating anything that the watchdog
 * should not inherit. */
NB_MUST_CHECK bool nb_terminal_init(struct nb_terminal *terminal, bool takes_mouse,
                                    struct nb_error *error);
void nb_terminal_deinit(struct nb_terminal *terminal);

/* Redirects stderr into the pipe until nb_terminal_release. Never waits for the terminal. */
void nb_terminal_redirect(struct nb_terminal *terminal);

/* Enters raw mode, after nb_terminal_redirect, and may wait a few seconds. Calling it again, as
 * after a stop, does no harm. In a background job it leaves `is_raw` false. */
void nb_terminal_acquire(struct nb_terminal *terminal);
void nb_terminal_release(struct nb_terminal *terminal);

/* Restores the terminal, stops the process as SIGTSTP does, and returns once it is continued. With
 * `whole_job`, the rest of the process group stops too, as it does for the terminal's own Ctrl-Z.
 * Every thread must have SIGTSTP blocked; nb_terminal_release unblocks it. */
void nb_terminal_suspend(struct nb_terminal *terminal, bool whole_job);

/* Gives 80 by 24 if the terminal reports no size, as a serial line does not. */
void nb_terminal_size(const struct nb_terminal *terminal, unsigned *columns, unsigned *rows);

/* Writes all of `text`, or returns false after a few seconds. */
bool nb_terminal_write(const struct nb_terminal *terminal, const char *text);

/* These two go by environment variables: NO_COLOR, COLORTERM and TERM; and the locale. */
enum nb_palette nb_terminal_palette(void);
bool nb_terminal_is_utf8(void);
