/* Turning arbitrary bytes into text, and text into numbers. */
#pragma once

#include "base/base.h"

/* Copies `bytes` to `text` as valid UTF-8 with no control character: any other byte is spelled
 * \xNN. What does not fit in `capacity` (at least 8) is replaced by "...". Returns the length. */
size_t nb_text_clean(const char *bytes, size_t size, char *text, size_t capacity);

/* The same for a function's name, with a `capacity` of at least 16. The "..." is followed by a hash
 * of the whole name, in eight hex digits, so that names that start alike stay apart. */
void nb_text_clean_name(const char *bytes, size_t size, char *text, size_t capacity);

/* For a name that is not all in memory: `bytes` holds the name, or at least its first `capacity`
 * bytes, and `hash` covers the whole name. */
void nb_text_clean_name_start(const char *bytes, size_t size, uint32_t hash, char *text,
                              size_t capacity);

/* Adds bytes to a 32-bit FNV-1a hash. Stored names hold its result, so it must not change. */
#define NB_TEXT_HASH_START 0x811c9dc5U
uint32_t nb_text_hash(uint32_t hash, const char *bytes, size_t size);

/* Whether nb_text_clean, given room, would leave `bytes` as they are. */
bool nb_text_is_clean(const char *bytes);

/* Reads the digits at `*at` and moves past them. False if there are none, or too many. */
NB_MUST_CHECK bool nb_text_number(const char **at, unsigned base, uint64_t *value);

/* Whether `name` is FILE+0xADDRESS, as that of a frame with no symbol is. */
NB_MUST_CHECK bool nb_text_is_address_in(const char *name, const char *file, uint64_t *address);

/* The value of a hexadecimal digit; 16 for any other character. */
unsigned nb_text_digit(char c);

/* In lower case. `text` has room for twice `size`, and a terminator. */
void nb_text_hex(const uint8_t *bytes, size_t size, char *text);

/* What follows the last slash. */
const char *nb_text_basename(const char *path);

/* Ignores letter case. */
bool nb_text_ends_with(const char *text, const char *ending);

/* Whether they are equal, in a time that does not tell how much was right. `secret` is not empty.
 */
bool nb_text_is_secret(const char *given, const char *secret);

/* Cuts off a byte order mark, and space at both ends. Returns the new start. */
char *nb_text_trim(char *text);

/* Undoes %XX, cutting the text to fit. It may work in place. Returns the length. */
size_t nb_text_percent_decode(const char *bytes, size_t size, char *text, size_t capacity);

/* For a URL. `text` has room for three times as much. */
void nb_text_percent_encode(const char *bytes, char *text);
