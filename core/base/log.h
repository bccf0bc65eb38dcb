/* Messages for the user on stderr, and a status line on a terminal. Any thread may log. */
#pragma once

#include "base/base.h"

/* Prints one line on stderr. Unprintable bytes are escaped, so untrusted input is safe to pass. */
NB_PRINTF(1, 2) void nb_log(const char *format, ...);

/* Writes a complete line to stderr unchanged, using almost no stack. */
void nb_log_line(const char *line);

/* While `on`, a line is skipped and counted if stderr is not ready for it, as after Ctrl-S. */
void nb_log_never_wait(bool on);
uint32_t nb_log_skipped_lines(void);

/* While `on`, the calling thread's nb_log does nothing. */
void nb_log_mute(bool on);

/* Shows a status line on a terminal until the next status or nb_log. An empty text erases it. */
void nb_log_status(int terminal_fd, const char *text);
