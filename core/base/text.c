#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define FNV_PRIME 0x01000193U

/* Rejects characters that move the cursor, end or reorder a line, or are forbidden in XML. */
static bool is_printable(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7f && c < 0xa0);
    bool layout = (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
    bool invalid = (c >= 0xd800 && c <= 0xdfff) || c == 0xfffe || c == 0xffff || c > 0x10ffff;
    return !control && !layout && !invalid;
}

/* The length of the printable character that `bytes` starts with, or 0. */
static size_t printable_length(const uint8_t *bytes, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return is_printable(bytes[0]);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t c = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i >= size || (bytes[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (bytes[i] & 0x3f);
    }
    return c >= smallest[length] && is_printable(c) ? length : 0;
}

/* Does the work of nb_text_clean, with `ending` in place of what does not fit. */
static size_t clean(const char *bytes, size_t size, const char *ending, char *text, size_t capacity)
{
    const size_t ending_size = strlen(ending) + 1;
    size_t used = 0;
    size_t cut = 0; /* the last boundary that leaves room for the ending */

    for (size_t i = 0; i < size;) {
        size_t length = printable_length((const uint8_t *)bytes + i, size - i);
        size_t needed = length ? length : 4;
        if (used + needed >= capacity) {
            memcpy(text + cut, ending, ending_size);
            return cut + ending_size - 1;
        }
        if (length == 1) /* a call to memcpy would be most of the cost */
            text[used] = bytes[i];
        else if (length)
            memcpy(text + used, bytes + i, length);
        else
            snprintf(text + used, needed + 1, "\\x%02x", (uint8_t)bytes[i]);
        i += length ? length : 1;
        used += needed;
        if (used + ending_size <= capacity)
            cut = used;
    }
    text[used] = '\0';
    return used;
}

size_t nb_text_clean(const char *bytes, size_t size, char *text, size_t capacity)
{
    return clean(bytes, size, "...", text, capacity);
}

uint32_t nb_text_hash(uint32_t hash, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * FNV_PRIME;
    return hash;
}

void nb_text_clean_name_start(const char *bytes, size_t size, uint32_t hash, char *text,
                              size_t capacity)
{
    char ending[sizeof("...01234567")] = "...";
    const uint8_t digits[] = {(uint8_t)(hash >> 24), (uint8_t)(hash >> 16), (uint8_t)(hash >> 8),
                              (uint8_t)hash};
    nb_text_hex(digits, sizeof(digits), ending + strlen(ending));
    clean(bytes, size, ending, text, capacity);
}

void nb_text_clean_name(const char *bytes, size_t size, char *text, size_t capacity)
{
    nb_text_clean_name_start(bytes, size, nb_text_hash(NB_TEXT_HASH_START, bytes, size), text,
                             capacity);
}

bool nb_text_is_clean(const char *bytes)
{
    for (size_t left = strlen(bytes); left > 0;) {
        size_t length = printable_length((const uint8_t *)bytes, left);
        if (length == 0)
            return false;
        bytes += length;
        left -= length;
    }
    return true;
}

unsigned nb_text_digit(char c)
{
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    if ((c | 0x20) >= 'a' && (c | 0x20) <= 'f')
        return (unsigned)((c | 0x20) - 'a' + 10);
    return 16;
}

bool nb_text_number(const char **at, unsigned base, uint64_t *value)
{
    const char *start = *at;
    for (*value = 0; nb_text_digit(**at) < base; (*at)++) {
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, nb_text_digit(**at), value))
            return false;
    }
    return *at != start;
}

bool nb_text_is_address_in(const char *name, const char *file, uint64_t *address)
{
    const size_t length = strlen(file);
    if (strncmp(name, file, length) != 0 || strncmp(name + length, "+0x", 3) != 0)
        return false;
    name += length + 3;
    return nb_text_number(&name, 16, address) && *name == '\0';
}

const char *nb_text_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool nb_text_ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text);
    return length >= strlen(ending) && strcasecmp(text + length - strlen(ending), ending) == 0;
}

bool nb_text_equals_secret(const char *given, const char *secret)
{
    size_t size = strlen(secret);
    volatile bool differs = strlen(given) != size;
    for (size_t i = 0; given[i]; i++)
        differs |= given[i] != secret[i % size];
    return !differs;
}

void nb_text_hex(const uint8_t *bytes, size_t size, char *text)
{
    for (size_t i = 0; i < 2 * size; i++)
        *text++ = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 15 : bytes[i / 2] >> 4];
    *text = '\0';
}

/* Returns the length of the space at `text`, or 0. No-break spaces and byte order marks count,
 * because editors and web pages leave them behind. */
static size_t space_at(const char *text)
{
    if (*text != '\0' && strchr(" \t\r\n", *text))
        return 1;
    return strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

char *nb_text_trim(char *text)
{
    while (space_at(text))
        text += space_at(text);
    char *end = text;
    for (char *at = text; *at;) {
        size_t space = space_at(at);
        at += space ? space : 1;
        end = space ? end : at;
    }
    *end = '\0';
    return text;
}

size_t nb_text_percent_decode(const char *bytes, size_t size, char *text, size_t capacity)
{
    size_t used = 0;
    for (size_t i = 0; i < size && used + 1 < capacity; i++) {
        bool escape = bytes[i] == '%' && i + 2 < size && nb_text_digit(bytes[i + 1]) < 16 &&
                      nb_text_digit(bytes[i + 2]) < 16;
        text[used++] =
            (char)(escape ? nb_text_digit(bytes[i + 1]) << 4 | nb_text_digit(bytes[i + 2])
                          : (uint8_t)bytes[i]);
        i += escape ? 2 : 0;
    }
    text[used] = '\0';
    return used;
}

void nb_text_percent_encode(const char *bytes, char *text)
{
    for (*text = '\0'; *bytes; bytes++) {
        bool is_plain = isalnum((uint8_t)*bytes) || strchr("-._", *bytes);
        text += is_plain ? snprintf(text, 2, "%c", *bytes)
                         : snprintf(text, 4, "%%%02X", (uint8_t)*bytes);
    }
}
