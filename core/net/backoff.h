/* Trouble with one server: what is logged, and when to try again. An outage is logged when it
 * starts and when it ends; a refusal, whenever it differs from the last. */
#pragma once

#include "base/error.h"

struct nb_backoff {
    const char *verb, *verb_ing; /* "export to" and "exporting to" */
    const char *address;
    const char *const *headers; /* whose values must not be logged, if a server echoes them */

    uint64_t retry_ns;
    uint32_t failures;     /* in a row */
    bool was_told_to_wait; /* the server chose `retry_ns` */
    struct nb_error last;  /* that was logged; "" while all is well */
};

void nb_backoff_log_failure(struct nb_backoff *backoff, const struct nb_error *error,
                            bool is_refusal);

/* Logs a warning of the server's. */
void nb_backoff_log_warning(const struct nb_backoff *backoff, const char *warning);

/* `delay_ns` is the server's wish, or NB_NEVER. `chance` is random. */
void nb_backoff_start(struct nb_backoff *backoff, uint64_t now_ns, uint64_t delay_ns,
                      uint32_t random);

/* The server has answered; and, with `has_recovered`, as it should. */
void nb_backoff_reset(struct nb_backoff *backoff, bool has_recovered);

/* Cuts the pause short, unless the server chose it. */
void nb_backoff_cut_short(struct nb_backoff *backoff);
