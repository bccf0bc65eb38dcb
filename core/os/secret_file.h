/* Reads a key or a token from a small file into the caller's buffer. No error quotes the secret. */
#pragma once

#include "base/error.h"

#define NB_TOKEN_SIZE NB_KIB

/* Reads the file as text, without a byte order mark or white space at either end. */
NB_MUST_CHECK bool nb_secret_read(const char *path, char *text, size_t capacity,
                                  struct nb_error *error);

/* Like nb_secret_read, and also checks that the text is one word of ASCII. */
NB_MUST_CHECK bool nb_token_read(const char *path, char token[NB_TOKEN_SIZE],
                                 struct nb_error *error);
