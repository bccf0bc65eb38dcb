/* The user's terminal, taken over and given back.
 *
 * While it is ours, what would have been written to it goes into a pipe. A small process, the
 * keeper, waits for us to let go or die: it then restores the terminal if we have not, and passes
 * on whatever the command still writes. */
#pragma once

#include "base/error.h"
#include "tui/screen.h"

#include <termios.h>

struct nb_terminal {
    int fd;          /* non-blocking; -1 unless it is open */
    int output[2];   /* the pipe */
    int watchdog_fd; /* each byte sent says whether the terminal needs restoring */
    int old_stderr;
    struct termios settings; /* as they were */
    bool is_active;          /* from the diversion until it is given back */
    bool is_raw;             /* false while the shell has it, after Ctrl-Z or in the background */
};

#define NB_NO_TERMINAL                                                                             \
    {                                                                                              \
        -1, {-1, -1}, -1, .old_stderr = -1                                                         \
    }

/* It forks, so it comes before all that the keeper should not hold on to. */
NB_MUST_CHECK bool nb_terminal_init(struct nb_terminal *terminal, struct nb_error *error);
void nb_terminal_deinit(struct nb_terminal *terminal);

/* Sends stderr to the pipe, until the terminal is given back. It never waits for the terminal. */
void nb_terminal_redirect(struct nb_terminal *terminal);

/* After the diversion; it may wait a few seconds. Taking the terminal again, as after a stop, does
 * no harm. A job in the background cannot take it, and leaves `is_raw` false. */
void nb_terminal_acquire(struct nb_terminal *terminal);
void nb_terminal_release(struct nb_terminal *terminal);

/* Restores the terminal, stops the process as SIGTSTP does, and returns once it is continued. With
 * `whole_job`, the rest of the process group stops too, as it does for the terminal's own Ctrl-Z.
 * Every thread must have SIGTSTP blocked; giving the terminal back unblocks it. */
void nb_terminal_suspend(struct nb_terminal *terminal, bool whole_job);

/* 80 by 24 if it does not say, as a serial line does not. */
void nb_terminal_size(const struct nb_terminal *terminal, unsigned *columns, unsigned *rows);

/* Waits a few seconds at most. */
bool nb_terminal_write(const struct nb_terminal *terminal, const char *text);

/* From the environment. */
enum nb_palette nb_terminal_palette(void);
bool nb_terminal_is_utf8(void);
