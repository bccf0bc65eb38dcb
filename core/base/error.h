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
