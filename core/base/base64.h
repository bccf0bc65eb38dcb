/* Base64 with the standard alphabet, in the caller's buffers. */
#pragma once

#include "base/base.h"

/* Decodes, in place if need be, up to the first character outside the alphabet (such as padding) or
 * until `bytes` is full. Returns the number of bytes stored. */
size_t nb_base64_decode(const char *text, size_t size, uint8_t *bytes, size_t capacity);

/* Encodes with padding. `text` needs room for 4 * (size + 2) / 3 characters and a terminator. */
void nb_base64_encode(const uint8_t *bytes, size_t size, char *text);
