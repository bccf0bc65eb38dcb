/* Base64 with the standard alphabet. */
#pragma once

#include "base/base.h"

/* Stops at padding, at any other stranger, or when `bytes` is full. Returns how many it stored.
 * It may decode in place. */
size_t nb_base64_decode(const char *text, size_t size, uint8_t *bytes, size_t capacity);

/* With padding. `text` has room for 4 * (size + 2) / 3 characters and a terminator. */
void nb_base64_encode(const uint8_t *bytes, size_t size, char *text);
