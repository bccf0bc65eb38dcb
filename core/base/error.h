/* The one error convention: a function that can fail returns false and leaves a message in the
 * caller's nb_error. A message names the thing, the cause and, where there is one, the remedy. */
#pragma once

#include "base/base.h"

/* The longest reason for a server's refusal that is shown uncut, in bytes with its terminator. */
#define NB_REASON_SIZE 1024
#define NB_ERROR_SIZE (NB_REASON_SIZE + 256)

struct nb_error {
    char message[NB_ERROR_SIZE];
};

NB_PRINTF(2, 3) void nb_error_set(struct nb_error *error, const char *format, ...);

/* Sets the message and evaluates to false, as in `return NB_FAIL(error, "…")`. */
#define NB_FAIL(...) (nb_error_set(__VA_ARGS__), false)

/* Prints one line on stderr. Unprintable bytes are escaped, so untrusted input is safe to pass. */
NB_PRINTF(1, 2) void nb_log(const char *format, ...);

/* Writes a complete line to stderr unchanged, using almost no stack. */
void nb_log_line(const char *line);

/* While `on`, a line is skipped and counted if stderr is not ready for it, as after Ctrl-S. */
void nb_log_never_wait(bool on);
uint32_t nb_log_skipped_lines(void);

/* Shows a status line on a terminal until the next status or nb_log. An empty text erases it. */
void nb_log_status(int terminal_fd, const char *text);
