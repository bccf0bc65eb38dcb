/* The one error convention: a function that can fail returns false and leaves a message in the
 * caller's nb_error. A message names the thing, the cause and, where there is one, the remedy. */
#pragma once

#include "base/base.h"

struct nb_error {
    char message[384];
};

NB_PRINTF(2, 3) void nb_error_set(struct nb_error *error, const char *format, ...);

/* `return NB_FAIL(error, "…")` */
#define NB_FAIL(...) (nb_error_set(__VA_ARGS__), false)

/* Prints one line on stderr. Users' bytes may be passed as they are: they come out as text. */
NB_PRINTF(1, 2) void nb_log(const char *format, ...);

/* Shows a status line on a terminal, until the next one or the next nb_log. "" removes it. */
void nb_log_status(const char *text);
