/* The values that options take. An error says what is wrong; the caller adds the option's name. */
#pragma once

#include "base/error.h"

NB_MUST_CHECK bool nb_value_number(const char *text, uint64_t least, uint64_t most, uint64_t *value,
                                   struct nb_error *error);

/* Bytes, or K, M or G with an optional B or iB; all are powers of 1024. "2.5M" works. */
NB_MUST_CHECK bool nb_value_size(const char *text, uint64_t most, uint64_t *bytes,
                                 struct nb_error *error);

/* False if it is neither "true" nor "false". */
NB_MUST_CHECK bool nb_value_truth(const char *text, bool *value);

/* The fewest single-character edits between two words of under 64 bytes; otherwise SIZE_MAX. */
size_t nb_edit_distance(const char *a, const char *b);
