/* Small files that hold a key or a token. No error quotes their contents. */
#pragma once

#include "base/error.h"

#define NB_TOKEN_SIZE NB_KIB

/* Without a byte order mark, or space at either end. */
NB_MUST_CHECK bool nb_secret_read(const char *path, char *text, size_t capacity,
                                  struct nb_error *error);

/* Also checks that it is one word. */
NB_MUST_CHECK bool nb_token_read(const char *path, char token[NB_TOKEN_SIZE],
                                 struct nb_error *error);
