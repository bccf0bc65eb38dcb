/* Labels and headers. A header's value is a secret: no message here quotes it, nor what may be it.
 */
#include "agent/option.h"
#include "base/text.h"
#include "os/settings_file.h"

#include <ctype.h>

bool nb_check_label_text(const char *text, struct nb_error *error)
{
    if (strlen(text) >= NB_LABEL_SIZE)
        return NB_FAIL(error, "'%.20s...' is too long; keep it to %d bytes", text,
                       NB_LABEL_SIZE - 1);
    return nb_text_is_clean(text) ||
           NB_FAIL(error, "'%s' is not text; use UTF-8 without control characters", text);
}

/* OTEL_RESOURCE_ATTRIBUTES may name the service, if nothing before it has. */
static bool set_service_by_label(const struct nb_setting *s, char *name)
{
    if (s->parser->origin != NB_FROM_ENVIRONMENT)
        return NB_FAIL(s->error, "service.name is not a label; use --otlp-service-name");
    return s->config->service ||
           nb_option_apply(s->parser, nb_option_named("otlp-service-name", "", s->error), name,
                           s->error);
}

bool nb_set_label(const struct nb_setting *s)
{
    struct nb_config *config = s->config;
    char *value = strchr(s->text, '=');
    if (value)
        *value++ = '\0';
    struct nb_label label = {nb_text_trim(s->text), value ? nb_text_trim(value) : ""};
    if (!label.key[0] || !label.value[0])
        return NB_FAIL(s->error, "'%.40s' lacks its key or its value; write KEY=VALUE", label.key);
    if (strcmp(label.key, "service.name") == 0)
        return set_service_by_label(s, (char *)label.value);
    for (size_t i = 0; i < config->label_count; i++) {
        if (strcmp(config->labels[i].key, label.key) == 0)
            return i < s->parser->firm_labels ||
                   NB_FAIL(s->error, "'%.40s' is given twice; keep one", label.key);
    }
    if (config->label_count == NB_LABEL_LIMIT)
        return NB_FAIL(s->error, "too many labels; give at most %d", NB_LABEL_LIMIT);
    config->labels[config->label_count++] = label;
    return nb_check_label_text(label.key, s->error) && nb_check_label_text(label.value, s->error);
}

/* ---- Headers ---- */

static bool is_ours(const char *name)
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
    return !is_ours(name) || NB_FAIL(error, "%.40s belongs to the protocol; leave it out", name);
}

/* `text` lasts, and is KEY=VALUE or KEY: VALUE. */
static bool add_header(struct nb_parser *parser, char *text, struct nb_error *error)
{
    const char **headers = parser->config->export.headers;
    char *name = nb_text_trim(strsep(&text, "=:"));
    const char *value = text ? nb_text_trim(text) : "";
    if (!check_header(name, value, error))
        return false;
    for (size_t i = 0; i < parser->header_count; i++) {
        if (strcmp(headers[2 * i], name) == 0)
            return i < parser->firm_headers ||
                   NB_FAIL(error, "%.40s is given twice; keep one", name);
    }
    parser->header_bytes += strlen(name) + strlen(value);
    if (parser->header_count == NB_HEADER_LIMIT || parser->header_bytes > NB_HEADER_BYTES_LIMIT)
        return NB_FAIL(error, "too many headers; give at most %d, of %d bytes in all",
                       NB_HEADER_LIMIT, NB_HEADER_BYTES_LIMIT);
    headers[2 * parser->header_count] = name;
    headers[2 * parser->header_count++ + 1] = value;
    return true;
}

bool nb_set_header(const struct nb_setting *s)
{
    if (s->parser->origin != NB_FROM_FLAGS)
        return add_header(s->parser, s->text, s->error);
    /* Any user can read a command line. */
    char *copy = nb_parser_keep(s->parser, s->text, s->error);
    memset(s->text, '*', strlen(s->text));
    return copy && add_header(s->parser, copy, s->error);
}

static bool take_header_line(void *parser, char *line, struct nb_error *error)
{
    char *copy = nb_parser_keep(parser, line, error);
    return copy && add_header(parser, copy, error);
}

bool nb_set_header_file(const struct nb_setting *s)
{
    return nb_settings_file_read(s->text, take_header_line, s->parser, s->error);
}
