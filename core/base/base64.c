#include "base/base64.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

size_t nb_base64_decode(const char *text, size_t size, uint8_t *bytes, size_t capacity)
{
    size_t count = 0;
    uint32_t bits = 0;
    for (size_t i = 0; i < size && count < capacity; i++) {
        const char *digit = memchr(digits, text[i], sizeof(digits) - 1);
        if (!digit)
            break;
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - digits);
        if (i % 4 != 0)
            bytes[count++] = (uint8_t)(bits >> (6 - i % 4 * 2));
    }
    return count;
}

void nb_base64_encode(const uint8_t *bytes, size_t size, char *text)
{
    for (size_t bit = 0; bit < 8 * nb_round_up(size, 3); bit += 6) {
        size_t at = bit / 8;
        unsigned pair = (at < size ? bytes[at] << 8 : 0) | (at + 1 < size ? bytes[at + 1] : 0);
        *text++ = (char)(at < size ? digits[pair >> (10 - bit % 8) & 63] : '=');
    }
    *text = '\0';
}
