/* Decides when to retry a failing server, and what to log. An outage is logged at its start and
 * end; a refusal, whenever it differs from the last one. The caller owns the struct and strings. */
#pragma once

#include "base/error.h"

struct nb_backoff {
    const char *verb, *verb_ing; /* "export to" and "exporting to" */
    const char *address;
    const char *const *headers; /* their values are redacted if a server echoes them */

    uint64_t retry_ns;
    uint32_t failures;    /* in a row */
    bool is_server_delay; /* the server chose `retry_ns` */
    struct nb_error last; /* the failure that was logged last; "" while all is well */
};

void nb_backoff_log_failure(struct nb_backoff *backoff, const struct nb_error *error,
                            bool is_refusal);

void nb_backoff_log_warning(const struct nb_backoff *backoff, const char *warning);

/* Sets `retry_ns` after a failure. `delay_ns` is what the server asked for, or NB_NEVER. */
void nb_backoff_start(struct nb_backoff *backoff, uint64_t now_ns, uint64_t delay_ns,
                      uint32_t random);

/* Ends the backoff. With `has_recovered`, also logs the end of a failure that was logged. */
void nb_backoff_reset(struct nb_backoff *backoff, bool has_recovered);

/* Allows a retry at once, unless the server chose the delay. */
void nb_backoff_retry_now(struct nb_backoff *backoff);
