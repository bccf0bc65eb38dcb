/* Compiles a user's regular expression, with an error that says what is wrong with it. */
#pragma once

#include "base/error.h"

#include <regex.h>

/* The caller frees `pattern` with regfree. */
NB_MUST_CHECK bool nb_regex_compile(const char *text, regex_t *pattern, struct nb_error *error);
