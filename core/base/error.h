/* The one error convention: a function that can fail returns false and leaves a message in the
 * caller's nb_error. A message names the thing, the cause and, where there is one, the remedy. */
#pragma once

#include "base/base.h"

/* A server's reason for a refusal is shown whole up to this size, with its terminator. */
#define NB_REASON_SIZE 1024
#define NB_ERROR_SIZE (NB_REASON_SIZE + 256)

struct nb_error {
    char message[NB_ERROR_SIZE];
};

NB_PRINTF(2, 3) void nb_error_set(struct nb_error *error, const char *format, ...);

/* `return NB_FAIL(error, "…")` */
#define NB_FAIL(...) (nb_error_set(__VA_ARGS__), false)

/* Prints one line on stderr. Users' bytes may be passed as they are: they come out as text. */
NB_PRINTF(1, 2) void nb_log(const char *format, ...);

/* Prints a whole line as it is. It needs almost no stack. */
void nb_log_line(const char *line);

/* While this is on, a line that stderr is not ready for, as after Ctrl-S, is skipped and counted.
 */
void nb_log_never_wait(bool on);
uint32_t nb_log_skipped_lines(void);

/* Shows a status line on a terminal, until the next one or the next nb_log. "" removes it. */
void nb_log_status(int terminal_fd, const char *text);
