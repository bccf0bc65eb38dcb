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
    int fd;        /* non-blocking; -1 unless it is open */
    int output[2]; /* the pipe */
    int keeper;    /* each byte sent says whether the terminal needs restoring */
    int old_stderr;
    struct termios settings; /* as they were */
    bool is_ours;
};

#define NB_NO_TERMINAL                                                                             \
    {                                                                                              \
        -1, {-1, -1}, -1, .old_stderr = -1                                                         \
    }

/* It forks, so it comes before all that the keeper should not hold on to. */
NB_MUST_CHECK bool nb_terminal_init(struct nb_terminal *terminal, struct nb_error *error);
void nb_terminal_deinit(struct nb_terminal *terminal);

/* Taking it again, as after a stop, does no harm. */
void nb_terminal_take(struct nb_terminal *terminal);
void nb_terminal_give_back(struct nb_terminal *terminal);

/* 80 by 24 if it does not say, as a serial line does not. */
void nb_terminal_size(const struct nb_terminal *terminal, unsigned *columns, unsigned *rows);

/* Waits a few seconds at most. */
bool nb_terminal_write(const struct nb_terminal *terminal, const char *text);

/* From the environment. */
enum nb_palette nb_terminal_palette(void);
bool nb_terminal_is_utf8(void);
