/* A small file of settings, as people save it: with any line ending, a byte order mark, blank
 * lines, stray spaces, and lines of comment that start with # or ;. */
#pragma once

#include "base/error.h"

#define NB_SETTINGS_LINE_LIMIT 3000
#define NB_SETTINGS_FILE_LIMIT (64 * NB_KIB)

/* Gives `take` each line that says something, trimmed. An error of its gets the path and the line's
 * number. None of ours quotes the file. */
NB_MUST_CHECK bool nb_settings_file_read(const char *path,
                                         bool (*take)(void *context, char *line,
                                                      struct nb_error *error),
                                         void *context, struct nb_error *error);

/* Takes off the quotes around a value, and a comment that follows a space. It works in place. */
NB_MUST_CHECK bool nb_settings_unquote(char **value, struct nb_error *error);

/* The same for KEY=VALUE, where the quotes may be around the pair or only around its value. */
NB_MUST_CHECK bool nb_settings_unquote_pair(char **pair, const char *separators,
                                            struct nb_error *error);
