/* Parses labels and headers. No message quotes a header's value, or text that might be one. */
#include "base/log.h"
#include "base/text.h"
#include "options/option.h"
#include "options/settings_file.h"

#include <ctype.h>

#define LABELS_VARIABLE "OTEL_RESOURCE_ATTRIBUTES"
#define HEADERS_VARIABLE "OTEL_EXPORTER_OTLP_HEADERS"

bool nb_check_label_text(const char *text, struct nb_error *error)
{
    if (strlen(text) >= NB_LABEL_SIZE)
        return NB_FAIL(error, "'%.20s...' is too long; keep it to %d bytes", text,
                       NB_LABEL_SIZE - 1);
    return nb_text_is_clean(text) ||
           NB_FAIL(error, "'%s' is not text; use UTF-8 without control characters", text);
}

static bool percent_decode(char *text, struct nb_error *error)
{
    size_t length = nb_text_percent_decode(text, strlen(text), text, SIZE_MAX);
    return length == strlen(text) || NB_FAIL(error, "%%00 is not text; leave it out");
}

/* Splits a pair in place, and leaves the key in `*text`. A variable's %XX escapes are decoded after
 * the split, so that an escape can stand for a separator or a space. */
static bool split_pair(char **text, const char *separators, bool is_encoded, char **value,
                       struct nb_error *error)
{
    char *end = *text + strcspn(*text, separators);
    *value = nb_text_trim(end + (*end != '\0'));
    *end = '\0';
    *text = nb_text_trim(*text);
    return !is_encoded || (percent_decode(*text, error) && percent_decode(*value, error));
}

/* A key that one origin repeats is an error, except in a variable, where the last value wins. */
static bool allow_repeat(const struct nb_parser *parser, const char *variable, const char *key,
                         struct nb_error *error)
{
    if (parser->origin != NB_FROM_ENVIRONMENT)
        return NB_FAIL(error, "%.40s is given twice; keep one", key);
    nb_log("%s: %.40s is given twice, and its last value is used; keep one", variable, key);
    return true;
}

/* OTEL_RESOURCE_ATTRIBUTES may name the service, unless a flag or OTEL_SERVICE_NAME has. */
static bool set_service_by_label(const struct nb_setting *s, char *name)
{
    struct nb_parser *parser = s->parser;
    if (parser->origin != NB_FROM_ENVIRONMENT)
        return NB_FAIL(s->error, "service.name is not a label; use --otlp-service-name");
    if (s->config->collect.service && !parser->service_is_attribute)
        return true;
    parser->service_is_attribute = true;
    return (!s->config->collect.service ||
            allow_repeat(parser, LABELS_VARIABLE, "service.name", s->error)) &&
           nb_option_apply(parser, nb_option_named("otlp-service-name", "", s->error), name,
                           s->error);
}

bool nb_set_label(const struct nb_setting *s)
{
    struct nb_config *config = s->config;
    char *key = s->text;
    char *value;
    if (!split_pair(&key, "=", s->parser->origin == NB_FROM_ENVIRONMENT, &value, s->error))
        return false;
    if (!key[0] || !value[0])
        return NB_FAIL(s->error, "'%.40s' lacks its key or its value; write KEY=VALUE", key);
    if (!nb_check_label_text(key, s->error) || !nb_check_label_text(value, s->error))
        return false;
    if (strcmp(key, "service.name") == 0)
        return set_service_by_label(s, value);
    size_t i = nb_label_find(config->report.labels, config->report.label_count, key);
    if (i < s->parser->earlier_labels)
        return true;
    if (i < config->report.label_count && !allow_repeat(s->parser, LABELS_VARIABLE, key, s->error))
        return false;
    if (i == NB_LABEL_LIMIT)
        return NB_FAIL(s->error, "too many labels; give at most %d", NB_LABEL_LIMIT);
    config->report.labels[i] = (struct nb_label){key, value};
    config->report.label_count += i == config->report.label_count;
    return true;
}

/* ---- Headers ---- */

static bool is_reserved_header(const char *name)
{
    static const char *const names[] = {"connection",        "content-encoding", "content-length",
                                        "content-type",      "expect",           "host",
                                        "keep-alive",        "proxy-connection", "te",
                                        "transfer-encoding", "upgrade",          "user-agent"};
    for (size_t i = 0; i < NB_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return strncmp(name, "grpc-", 5) == 0;
}

static bool check_header(char *name, const char *value, struct nb_error *error)
{
    for (char *at = name; *at; at++) {
        if (!isalnum((uint8_t)*at) && !strchr("-_.", *at))
            return NB_FAIL(error,
                           "a header's name may hold only letters, digits, '-', '_' and '.'; "
                           "write KEY=VALUE");
        *at = (char)tolower((uint8_t)*at);
    }
    if (name[0] == '\0' || value[0] == '\0')
        return NB_FAIL(error, "a header lacks its name or its value; write KEY=VALUE");
    for (; *value; value++) {
        if (*value < ' ' || *value > '~')
            return NB_FAIL(error, "a header's value may hold only printable ASCII; encode it");
    }
    return !is_reserved_header(name) ||
           NB_FAIL(error, "%.40s belongs to the protocol; leave it out", name);
}

/* Borrows `text`, which is KEY=VALUE or KEY: VALUE. */
static bool add_header(struct nb_parser *parser, char *text, struct nb_error *error)
{
    const char **headers = parser->config->report.export.headers;
    char *name = text;
    char *value;
    if (!split_pair(&name, NB_HEADER_SEPARATORS, parser->origin == NB_FROM_ENVIRONMENT, &value,
                    error))
        return false;
    value = nb_text_trim(value); /* HTTP allows no space at either end, even an escaped one */
    if (!check_header(name, value, error))
        return false;
    size_t i = 0;
    while (i < parser->header_count && strcmp(headers[2 * i], name) != 0)
        i++;
    const bool is_new = i == parser->header_count;
    if (i < parser->earlier_headers)
        return true;
    if (!is_new && !allow_repeat(parser, HEADERS_VARIABLE, name, error))
        return false;
    size_t bytes = parser->header_bytes + strlen(value) + (is_new ? strlen(name) : 0) -
                   (is_new ? 0 : strlen(headers[2 * i + 1]));
    if (i == NB_HEADER_LIMIT || bytes > NB_HEADER_BYTES_LIMIT)
        return NB_FAIL(error, "too many headers; give at most %d, of %d bytes in all",
                       NB_HEADER_LIMIT, NB_HEADER_BYTES_LIMIT);
    headers[2 * i] = name;
    headers[2 * i + 1] = value;
    parser->config->report.export.has_header_from_file |= parser->origin == NB_FROM_FILE;
    parser->header_bytes = bytes;
    parser->header_count += is_new;
    return true;
}

bool nb_set_header(const struct nb_setting *s)
{
    if (s->parser->origin != NB_FROM_FLAGS)
        return add_header(s->parser, s->text, s->error);
    /* Any user can read a command line, so the header is wiped from it. */
    char *copy = nb_parser_copy(s->parser, s->text, s->error);
    memset(s->text, '*', strlen(s->text));
    return copy && add_header(s->parser, copy, s->error);
}

struct header_file {
    struct nb_parser *parser;
    bool has_header;
};

static bool take_header_line(void *context, char *line, struct nb_error *error)
{
    struct header_file *file = context;
    file->has_header = true;
    return nb_settings_unquote_pair(&line, NB_HEADER_SEPARATORS, error) &&
           (line = nb_parser_copy(file->parser, line, error)) &&
           add_header(file->parser, line, error);
}

bool nb_set_header_file(const struct nb_setting *s)
{
    struct header_file file = {.parser = s->parser};
    if (!nb_settings_file_read(s->text, take_header_line, &file, s->error))
        return false;
    s->config->report.export.has_header_from_file = true;
    if (!file.has_header)
        nb_log("--otlp-header-file: %s holds no header; write KEY=VALUE on a line", s->text);
    return true;
}
