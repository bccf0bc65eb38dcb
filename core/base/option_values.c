#include "base/option_values.h"

#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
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

/* A number with up to three decimals, and the word after it. */
struct quantity {
    uint64_t whole, thousandths;
    char unit[16];
};

static bool read_quantity(const char *text, size_t size, struct quantity *quantity)
{
    const char *at = text + strspn(text, " ");
    *quantity = (struct quantity){0};
    if (!nb_text_number(&at, 10, &quantity->whole))
        return false;
    if (*at == '.') {
        for (uint64_t weight = 100; nb_text_digit(*++at) < 10; weight /= 10)
            quantity->thousandths += nb_text_digit(*at) * weight;
    }
    size_t length = 0;
    for (; at < text + size && length + 1 < sizeof(quantity->unit); at++) {
        if (*at != ' ')
            quantity->unit[length++] = *at;
    }
    return true;
}

/* Returns the quantity times `unit`, or UINT64_MAX if the product is too large. */
static uint64_t amount_of(const struct quantity *quantity, uint64_t unit)
{
    return quantity->whole >= UINT64_MAX / 2 / unit
               ? UINT64_MAX
               : quantity->whole * unit + quantity->thousandths * unit / 1000;
}

/* Returns the bytes in a unit such as "MB", or 0 if the unit is unknown. */
static uint64_t size_unit(const char *text, uint64_t kilo)
{
    static const char prefixes[] = "KMG";
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : NULL;
    const char *rest = text + (prefix != NULL);
    if (prefix && strcasecmp(rest, "iB") == 0)
        kilo = NB_KIB;
    else if (*rest != '\0' && strcasecmp(rest, "B") != 0)
        return 0;
    uint64_t unit = 1;
    for (const char *it = prefixes; prefix && it <= prefix; it++)
        unit *= kilo;
    return unit;
}

/* Returns the position of `text` in a list such as "a|b|c", or -1. */
static int index_in(const char *text, const char *choices)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && strncasecmp(text, choices, length) == 0)
            return index;
        if (choices[length] == '\0')
            return -1;
        choices += length + 1;
    }
}

/* Returns the milliseconds in a unit, or 0 if the unit is unknown. A month has 31 days. */
static uint64_t time_unit(const char *text)
{
    static const struct {
        const char *names;
        uint32_t ms;
    } units[] = {
        {"ms", 1},
        {"s|sec|second|seconds", 1000},
        {"m|min|minute|minutes", 60000},
        {"h|hr|hour|hours", 3600000},
        {"d|day|days", 86400000},
        {"w|week|weeks", 604800000},
        {"month|months", 2678400000},
    };
    for (size_t i = 0; i < NB_COUNT(units); i++) {
        if (index_in(text, units[i].names) >= 0)
            return units[i].ms;
    }
    return 0;
}

bool nb_value_size(const char *text, uint64_t most, uint64_t *bytes, struct nb_error *error)
{
    struct quantity size;
    if (!read_quantity(text, strlen(text), &size) || size_unit(size.unit, NB_KIB) == 0)
        return NB_FAIL(error, "'%.40s' is not a size; write it like 4M or 2560K", text);
    *bytes = amount_of(&size, size_unit(size.unit, NB_KIB));
    return *bytes <= most ||
           NB_FAIL(error, "%.40s is too much; give at most %" PRIu64 "M", text, most / NB_MIB);
}

bool nb_value_duration(const char *text, uint64_t least_ms, uint64_t most_ms, uint64_t *duration_ms,
                       struct nb_error *error)
{
    struct quantity time;
    bool is_read = read_quantity(text, strlen(text), &time);
    uint64_t unit = time.unit[0] ? time_unit(time.unit) : time.thousandths == 0;
    if (!is_read || unit == 0)
        return NB_FAIL(
            error,
            "'%.40s' is not a time; give whole milliseconds, or a unit as in 1.5s, 10m or 2h",
            text);
    *duration_ms = amount_of(&time, unit);
    return (*duration_ms >= least_ms && *duration_ms <= most_ms) ||
           NB_FAIL(error, "'%.40s' will not do; give from %" PRIu64 "ms to %" PRIu64 "h", text,
                   least_ms, most_ms / time_unit("h"));
}

bool nb_value_microseconds(const char *text, uint64_t least_us, uint64_t most_us,
                           uint64_t *duration_us, struct nb_error *error)
{
    struct quantity time;
    const bool is_read = read_quantity(text, strlen(text), &time);
    const uint64_t unit = index_in(time.unit, "|us|\u00b5s") >= 0 ? time.thousandths == 0
                                                                  : 1000 * time_unit(time.unit);
    if (!is_read || unit == 0)
        return NB_FAIL(
            error,
            "'%.40s' is not a time; give whole microseconds, or a unit as in 250us, 1.5ms or 2s",
            text);
    *duration_us = amount_of(&time, unit);
    return (*duration_us >= least_us && *duration_us <= most_us) ||
           NB_FAIL(error, "'%.40s' will not do; give from %" PRIu64 "us to %" PRIu64 "h", text,
                   least_us, most_us / 1000 / time_unit("h"));
}

bool nb_value_rate(const char *text, uint64_t *bytes, uint64_t *period_ms, struct nb_error *error)
{
    struct quantity size;
    struct quantity time;
    const char *period = text + strcspn(text, "/");
    bool has_size = read_quantity(text, (size_t)(period - text), &size);
    period += strspn(period, "/ ");
    if (!read_quantity(period, strlen(period), &time))
        time.whole = 1;
    uint64_t units[] = {size_unit(size.unit, 1000), time_unit(time.unit[0] ? time.unit : period)};
    if (!has_size || units[0] == 0 || units[1] == 0)
        return NB_FAIL(error, "'%.40s' is not a rate; write it like 20MB/day or 1G/month", text);
    *bytes = amount_of(&size, units[0]);
    *period_ms = amount_of(&time, units[1]);
    return (*bytes <= UINT64_C(1) << 50 && *period_ms >= 1000 &&
            *period_ms <= 12 * time_unit("month")) ||
           NB_FAIL(error, "'%.40s' will not do; give under a petabyte, in a second to a year",
                   text);
}

bool nb_value_percent(const char *text, double limit, double *percent, struct nb_error *error)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;
    *percent = strtod(text, &end);
    bool is_number = digits > 0 && end == text + digits &&
                     (*end == '\0' || strcmp(end + (*end == ' '), "%") == 0);
    return (is_number && *percent < limit) ||
           NB_FAIL(error, "'%.40s' will not do; give a number below %.0f, such as 2.5", text,
                   limit);
}

bool nb_value_choice(const char *text, const char *choices, uint64_t *index, struct nb_error *error)
{
    int found = index_in(text, choices);
    *index = (uint64_t)NB_MAX(found, 0);
    return found >= 0 || NB_FAIL(error, "'%.40s' will not do; give one of %s", text, choices);
}

bool nb_value_bool(const char *text, bool *value)
{
    *value = index_in(text, "true|yes|on|1") >= 0;
    return *value || index_in(text, "false|no|off|0") >= 0;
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
