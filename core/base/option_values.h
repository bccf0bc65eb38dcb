/* Parsers for the values of options. An error says what is wrong; the caller adds the name. */
#pragma once

#include "base/error.h"

NB_MUST_CHECK bool nb_value_number(const char *text, uint64_t least, uint64_t most, uint64_t *value,
                                   struct nb_error *error);

/* Parses bytes, or K, M or G with an optional B or iB, all as powers of 1024. "2.5M" works. */
NB_MUST_CHECK bool nb_value_size(const char *text, uint64_t most, uint64_t *bytes,
                                 struct nb_error *error);

/* Parses milliseconds, or a number with a unit, such as "1.5s" or "2 hours". */
NB_MUST_CHECK bool nb_value_duration(const char *text, uint64_t least_ms, uint64_t most_ms,
                                     uint64_t *duration_ms, struct nb_error *error);

/* Parses microseconds, or a number with a unit, such as "250us" or "1.5ms". */
NB_MUST_CHECK bool nb_value_microseconds(const char *text, uint64_t least_us, uint64_t most_us,
                                         uint64_t *duration_us, struct nb_error *error);

/* Parses "20MB/day" or "1M/10min". As on a phone bill, only KiB, MiB and GiB are binary units. */
NB_MUST_CHECK bool nb_value_rate(const char *text, uint64_t *bytes, uint64_t *period_ms,
                                 struct nb_error *error);

/* Parses a decimal number below 100, with or without a percent sign. */
NB_MUST_CHECK bool nb_value_percent(const char *text, double limit, double *percent,
                                    struct nb_error *error);

/* Finds `text`, in any letter case, in a list such as "a|b|c", and stores its position. */
NB_MUST_CHECK bool nb_value_choice(const char *text, const char *choices, uint64_t *index,
                                   struct nb_error *error);

/* Parses true, yes, on or 1, or their opposites. Returns false for any other text. */
NB_MUST_CHECK bool nb_value_bool(const char *text, bool *value);

/* The fewest single-character edits between two words of under 64 bytes; otherwise SIZE_MAX. */
size_t nb_edit_distance(const char *a, const char *b);
