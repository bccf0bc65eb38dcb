#include "base/timestamp.h"

#include "base/option_values.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define LATEST_S UINT64_C(253402300799) /* the end of 9999 */

static bool skip(const char **at, const char *any)
{
    bool is_there = **at && strchr(any, **at);
    *at += is_there;
    return is_there;
}

static bool take_digits(const char **at, int count, int most, int *value)
{
    const char *start = *at;
    uint64_t number;
    if (!nb_text_number(at, 10, &number) || *at - start != count || number > (uint64_t)most)
        return false;
    *value = (int)number;
    return true;
}

static uint64_t take_fraction_ms(const char **at)
{
    uint64_t ms = 0;
    if (skip(at, ".,")) {
        for (uint64_t weight = 100; nb_text_digit(**at) < 10; weight /= 10)
            ms += nb_text_digit(*(*at)++) * weight;
    }
    return ms;
}

static bool take_date(const char **at, struct tm *date)
{
    if (!take_digits(at, 4, 9999, &date->tm_year) || !skip(at, "-") ||
        !take_digits(at, 2, 12, &date->tm_mon) || !skip(at, "-") ||
        !take_digits(at, 2, 31, &date->tm_mday))
        return false;
    date->tm_year -= 1900;
    date->tm_mon--;
    struct tm normal = *date;
    timegm(&normal);
    return normal.tm_mon == date->tm_mon && normal.tm_mday == date->tm_mday;
}

static bool take_time(const char **at, struct tm *date)
{
    return take_digits(at, 2, 23, &date->tm_hour) && skip(at, ":") &&
           take_digits(at, 2, 59, &date->tm_min) &&
           (!skip(at, ":") || take_digits(at, 2, 60, &date->tm_sec));
}

static bool parse_date(const char *at, int64_t *timestamp_ms)
{
    struct tm date = {.tm_isdst = -1};
    int hours = 0;
    int minutes = 0;
    if (!take_date(&at, &date) || (skip(&at, "Tt ") && !take_time(&at, &date)))
        return false;
    int64_t fraction_ms = (int64_t)take_fraction_ms(&at);
    const char zone = *at;
    if (!skip(&at, "Zz") && skip(&at, "+-") &&
        !(take_digits(&at, 2, 23, &hours) && skip(&at, ":") && take_digits(&at, 2, 59, &minutes)))
        return false;
    int64_t ahead_s = (int64_t)(zone == '-' ? -60 : 60) * (hours * 60 + minutes);
    *timestamp_ms =
        ((int64_t)(zone ? timegm(&date) : mktime(&date)) - ahead_s) * 1000 + fraction_ms;
    return *at == '\0';
}

static bool parse_seconds(const char *at, int64_t *timestamp_ms)
{
    uint64_t seconds;
    skip(&at, "@");
    if (!nb_text_number(&at, 10, &seconds) || seconds > LATEST_S)
        return false;
    *timestamp_ms = (int64_t)(seconds * 1000 + take_fraction_ms(&at));
    return *at == '\0';
}

/* Parses "now", "-15m" or "now-15m". The unit is required, since "-15" would be ambiguous. */
static bool parse_relative(const char *at, uint64_t now_ms, int64_t *timestamp_ms)
{
    uint64_t ago_ms = 0;
    bool says_now = strncasecmp(at, "now", 3) == 0;
    at += says_now ? 3 : 0;
    if (!(says_now && *at == '\0') &&
        (!skip(&at, "-") || at[strspn(at, "0123456789.")] == '\0' ||
         !nb_value_duration(at, 0, LATEST_S * 1000, &ago_ms, &(struct nb_error){0})))
        return false;
    *timestamp_ms = (int64_t)now_ms - (int64_t)ago_ms;
    return true;
}

bool nb_timestamp_parse(const char *text, uint64_t now_ms, uint64_t *timestamp_ms,
                        struct nb_error *error)
{
    int64_t ms;
    if (!parse_relative(text, now_ms, &ms) && !parse_seconds(text, &ms) && !parse_date(text, &ms))
        return NB_FAIL(error,
                       "'%.40s' is not a time; write it like -15m, 2026-03-01T12:00:00Z, or as "
                       "seconds since 1970",
                       text);
    *timestamp_ms = (uint64_t)NB_MAX(ms, 0);
    return true;
}

struct nb_timestamp_text nb_timestamp_text(uint64_t timestamp_ms)
{
    struct nb_timestamp_text result;
    struct tm date = {0};
    time_t seconds = (time_t)NB_MIN(timestamp_ms / 1000, LATEST_S);
    gmtime_r(&seconds, &date);
    snprintf(result.text, sizeof(result.text), "%04u-%02u-%02uT%02u:%02u:%02uZ",
             (uint16_t)(date.tm_year + 1900), (uint8_t)(date.tm_mon + 1), (uint8_t)date.tm_mday,
             (uint8_t)date.tm_hour, (uint8_t)date.tm_min, (uint8_t)date.tm_sec);
    return result;
}
