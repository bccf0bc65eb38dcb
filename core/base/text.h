/* Turns arbitrary bytes into printable text, and text into numbers, in the caller's buffers. */
#pragma once

#include "base/base.h"

/* Copies `bytes` to `text` as valid UTF-8 with no control character: any other byte is spelled
 * \xNN. What does not fit in `capacity` (at least 8) is replaced by "...". Returns the length. */
size_t nb_text_clean(const char *bytes, size_t size, char *text, size_t capacity);

/* Like nb_text_clean, for a function's name, with a `capacity` of at least 16. The "..." is
 * followed by eight hex digits of the whole name's hash, so names that start alike stay apart. */
void nb_text_clean_name(const char *bytes, size_t size, char *text, size_t capacity);

/* Like nb_text_clean_name, for a name that is not all in memory. `bytes` holds the name, or at
 * least its first `capacity` bytes, and `hash` covers the whole name. */
void nb_text_clean_name_start(const char *bytes, size_t size, uint32_t hash, char *text,
                              size_t capacity);

/* Adds bytes to a 32-bit FNV-1a hash. Stored names contain the result, so it must not change. */
#define NB_TEXT_HASH_START 0x811c9dc5U
uint32_t nb_text_hash(uint32_t hash, const char *bytes, size_t size);

/* Whether nb_text_clean, given room, would leave `bytes` as they are. */
bool nb_text_is_clean(const char *bytes);

/* Parses the digits at `*at` and moves past them. False if there are none, or on overflow. */
NB_MUST_CHECK bool nb_text_number(const char **at, unsigned base, uint64_t *value);

/* Whether `name` is `file`+0xADDRESS, which is how a frame with no symbol is named. */
NB_MUST_CHECK bool nb_text_is_address_in(const char *name, const char *file, uint64_t *address);

/* The value of a hexadecimal digit; 16 for any other character. */
unsigned nb_text_digit(char c);

/* Writes lower-case hex. `text` needs room for 2 * `size` characters and a terminator. */
void nb_text_hex(const uint8_t *bytes, size_t size, char *text);

/* Returns the part of `path` after its last slash. */
const char *nb_text_basename(const char *path);

/* The comparison ignores letter case. */
bool nb_text_ends_with(const char *text, const char *ending);

/* Compares in a time that does not reveal how much was right. `secret` must not be empty. */
bool nb_text_equals_secret(const char *given, const char *secret);

/* Removes white space and byte order marks from both ends, in place. Returns the new start. */
char *nb_text_trim(char *text);

/* Decodes %XX escapes, in place if need be, and cuts the text to fit. Returns its length. */
size_t nb_text_percent_decode(const char *bytes, size_t size, char *text, size_t capacity);

/* Escapes `bytes` for a URL. `text` needs room for three times as many, and a terminator. */
void nb_text_percent_encode(const char *bytes, char *text);
