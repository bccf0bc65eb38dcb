/* Converts between text and points in time, which are in milliseconds since 1970. */
#pragma once

#include "base/error.h"

/* Parses "now", "-15m", RFC 3339, or seconds since 1970. A date with no zone is in local time. */
NB_MUST_CHECK bool nb_timestamp_parse(const char *text, uint64_t now_ms, uint64_t *timestamp_ms,
                                      struct nb_error *error);

struct nb_timestamp_text {
    char text[32];
};

/* Formats a time as RFC 3339, in UTC, to the second. */
struct nb_timestamp_text nb_timestamp_text(uint64_t timestamp_ms);
