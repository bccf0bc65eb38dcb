#include "base/values.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

bool nb_value_number(const char *text, uint64_t least, uint64_t most, uint64_t *value,
                     struct nb_error *error)
{
    const char *at = text;
    if (!nb_text_number(&at, 10, value) || *at != '\0' || *value < least || *value > most)
        return NB_FAIL(error,
                       "'%.40s' will not do; give a whole number from %" PRIu64 " to %" PRIu64,
                       text, least, most);
    return true;
}

/* 0 for an unknown unit. */
static uint64_t unit_of(const char *text)
{
    static const char prefixes[] = "KMG";
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    const char *rest = text + (prefix != NULL);
    if (*rest != '\0' && strcasecmp(rest, "B") != 0 && !(prefix && strcasecmp(rest, "iB") == 0))
        return 0;
    return prefix ? UINT64_C(1) << 10 * (prefix - prefixes + 1) : 1;
}

bool nb_value_size(const char *text, uint64_t most, uint64_t *bytes, struct nb_error *error)
{
    const char *at = text;
    uint64_t whole;
    uint64_t thousandths = 0;
    bool valid = nb_text_number(&at, 10, &whole);
    if (valid && *at == '.') {
        for (uint64_t weight = 100; nb_text_digit(*++at) < 10; weight /= 10)
            thousandths += nb_text_digit(*at) * weight;
    }
    uint64_t unit = unit_of(at + strspn(at, " "));
    if (!valid || unit == 0)
        return NB_FAIL(error, "'%.40s' is not a size; write it like 4M or 2560K", text);

    *bytes = whole * unit + thousandths * unit / 1000;
    if (whole > most / unit || *bytes > most)
        return NB_FAIL(error, "%.40s is too much; give at most %" PRIu64 "M", text, most / NB_MIB);
    return true;
}

bool nb_value_truth(const char *text, bool *value)
{
    *value = strcasecmp(text, "true") == 0;
    return *value || strcasecmp(text, "false") == 0;
}

size_t nb_edit_distance(const char *a, const char *b)
{
    size_t row[64];
    size_t length = strlen(b);
    if (strlen(a) >= NB_COUNT(row) || length >= NB_COUNT(row))
        return SIZE_MAX;
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*a != b[j - 1]);
            diagonal = row[j];
            row[j] = NB_MIN(replaced, NB_MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}
