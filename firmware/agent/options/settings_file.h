/* Reads a small settings file as editors save it: with any line ending, a byte order mark, blank
 * lines, stray spaces, and comment lines that start with # or ;. */
#pragma once

#include "base/error.h"

#define NB_SETTINGS_LINE_LIMIT 3000
#define NB_SETTINGS_FILE_LIMIT (64 * NB_KIB)

/* Calls `take` with each trimmed line that is not blank or a comment. The line lasts only for the
 * call. An error gets the path and line number in front; this function never quotes the file. */
NB_MUST_CHECK bool nb_settings_file_read(const char *path,
                                         bool (*take)(void *context, char *line,
                                                      struct nb_error *error),
                                         void *context, struct nb_error *error);

/* Removes, in place, the quotes around a value and any comment that follows a space. */
NB_MUST_CHECK bool nb_settings_unquote(char **value, struct nb_error *error);

/* Does the same for KEY=VALUE, where the quotes may be around the pair or only its value. */
NB_MUST_CHECK bool nb_settings_unquote_pair(char **pair, const char *separators,
                                            struct nb_error *error);
