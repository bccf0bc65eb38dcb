/* Reads settings from environment variables and from the settings file. */
#include "base/log.h"
#include "base/option_values.h"
#include "base/text.h"
#include "options/option.h"
#include "options/settings_file.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* Returns a variable's value, or NULL if it is unset or empty. */
static const char *value_of(char *const *environment, const char *name)
{
    for (size_t length = strlen(name); environment && *environment; environment++) {
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment + length + 1 : NULL;
    }
    return NULL;
}

/* Writes one of a variable's two names, of which the first takes precedence. An OTLP variable comes
 * with PROFILES_ and then without; a proxy variable, in lower case and then in capitals. */
static void variable_name(const char *pattern, bool is_first, char (*name)[64])
{
    int stem = (int)strcspn(pattern, "*");
    snprintf(*name, sizeof(*name), "%.*s%s%s", stem, pattern,
             is_first && pattern[stem] ? "PROFILES_" : "",
             pattern + stem + (pattern[stem] != '\0'));
    for (char *at = *name; !is_first && *at; at++)
        *at = (char)toupper((uint8_t)*at);
}

/* Applies a comma-separated list. A bad entry is logged and skipped. */
static void apply_list(struct nb_parser *parser, const struct nb_option *option, const char *name,
                       char *list)
{
    struct nb_error cause;
    unsigned number = 1;
    for (char *entry; (entry = strsep(&list, ",")); number++) {
        entry = nb_text_trim(entry);
        if (*entry && !nb_option_apply(parser, option, entry, &cause))
            nb_log("%s: entry %u is ignored: %s", name, number, cause.message);
    }
}

static bool apply_variable(struct nb_parser *parser, const struct nb_option *option,
                           const char *name, const char *value, struct nb_error *error)
{
    bool is_true;
    char no[] = "false";
    char *copy = nb_parser_copy(parser, value, error);
    if (!copy)
        return false;
    copy = nb_text_trim(copy);
    if (option->kind == NB_OPTION_PAIRS) {
        apply_list(parser, option, name, copy);
        return true;
    }
    if (option->kind == NB_OPTION_BOOL && !nb_value_bool(copy, &is_true)) {
        nb_log("%s is taken as false: '%.40s' will not do; give true or false", name, copy);
        copy = no;
    }
    parser->path_is_exact |= nb_text_ends_with(name, "_PROFILES_ENDPOINT");
    parser->prefers_http |=
        nb_text_ends_with(name, "_PROTOCOL") && strncasecmp(copy, "http", 4) == 0;
    return nb_option_apply(parser, option, copy, error);
}

/* As OpenTelemetry specifies, a bad value is logged and ignored, unless the option is strict. */
static bool read_variable(struct nb_parser *parser, const struct nb_option *option,
                          char *const *environment, struct nb_error *error)
{
    char names[2][64];
    variable_name(option->variable, true, &names[0]);
    variable_name(option->variable, false, &names[1]);
    size_t count = strcmp(names[0], names[1]) == 0 ? 1 : 2;
    for (size_t i = 0; i < count; i++) {
        struct nb_error cause;
        const char *value = value_of(environment, names[i]);
        if (!value)
            continue;
        if (apply_variable(parser, option, names[i], value, &cause))
            return true;
        if (option->is_strict)
            return NB_FAIL(error, "%s: %s", names[i], cause.message);
        nb_log("%s is ignored: %s", names[i], cause.message);
    }
    return true;
}

bool nb_read_environment(struct nb_parser *parser, char *const *environment, struct nb_error *error)
{
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        bool is_open = !parser->origins[it - nb_options] || it->kind == NB_OPTION_PAIRS;
        if (it->variable && is_open && !parser->is_undone[it - nb_options] &&
            !read_variable(parser, it, environment, error))
            return false;
    }
    return true;
}

bool nb_is_service(char *const *environment)
{
    return value_of(environment, "NANOBEE_SERVICE") != NULL;
}

/* ---- The file ---- */

/* Text that does not look like a key may be a secret on a line of its own, so it is not quoted. */
static const struct nb_option *option_for(char *key, struct nb_error *error)
{
    key += strspn(key, "-");
    for (char *at = key; *at; at++)
        *at = (char)(*at == '_' || *at == ' ' ? '-' : tolower((uint8_t)*at));
    if (*key == '\0' || strlen(key) > 24 ||
        key[strspn(key, "abcdefghijklmnopqrstuvwxyz-")] != '\0') {
        nb_error_set(error,
                     "this is not a setting; write KEY = VALUE, with a flag's name for the key");
        return NULL;
    }
    const struct nb_option *option = nb_option_named(key, "", error);
    if (option && option->is_only_a_flag)
        nb_error_set(error, "%s is only a flag; leave it out", key);
    return option && !option->is_only_a_flag ? option : NULL;
}

static bool unquote(const struct nb_option *option, char **value, struct nb_error *error)
{
    if (option->kind != NB_OPTION_PAIRS)
        return nb_settings_unquote(value, error);
    return nb_settings_unquote_pair(
        value, option->set == nb_set_header ? NB_HEADER_SEPARATORS : "=", error);
}

static bool is_about_secrets(const struct nb_option *option)
{
    return strstr(option->name, "header") || strstr(option->name, "token");
}

static bool take_line(void *context, char *line, struct nb_error *error)
{
    struct nb_parser *parser = context;
    struct nb_error cause;
    bool has_value = line[strcspn(line, "=#;")] == '=';
    const struct nb_option *option = option_for(nb_text_trim(strsep(&line, "=#;")), error);
    if (!option)
        return parser->wants_only_secrets;
    char *value = NULL;
    if ((has_value &&
         !(unquote(option, &line, &cause) && (value = nb_parser_copy(parser, line, &cause)))) ||
        !nb_option_apply(parser, option, value, &cause))
        return (parser->wants_only_secrets && !is_about_secrets(option)) ||
               NB_FAIL(error, "%s: %s", option->name, cause.message);
    return true;
}

bool nb_read_config_file(struct nb_parser *parser, const char *path, struct nb_error *error)
{
    return nb_settings_file_read(path, take_line, parser, error);
}

void nb_log_keys_from_file(const struct nb_parser *parser, const char *path)
{
    char keys[NB_KIB];
    struct nb_writer writer = nb_writer_over(keys, sizeof(keys));
    for (size_t i = 0; i < nb_option_count; i++) {
        if (parser->origins[i] == NB_FROM_FILE)
            nb_writer_format(&writer, "%s%s", writer.size ? ", " : "", nb_options[i].name);
    }
    if (writer.size > 0)
        nb_log("taking %.*s from %s; --no-KEY leaves one out, and --config /dev/null all of them",
               (int)writer.size, keys, path);
}
