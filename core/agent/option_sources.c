/* Settings from the environment and from the file. */
#include "agent/option.h"
#include "base/text.h"
#include "os/settings_file.h"

#include <ctype.h>
#include <stdio.h>

/* ---- The environment ---- */

/* An empty one counts as unset. */
static const char *value_of(char *const *environment, const char *name)
{
    for (size_t length = strlen(name); environment && *environment; environment++) {
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment + length + 1 : NULL;
    }
    return NULL;
}

/* Leaves the spelling that was found in `name`. The proxy's go by either letter case. */
static const char *look_up(char *const *environment, const char *pattern, char (*name)[64])
{
    const char *value = NULL;
    int stem = (int)strcspn(pattern, "*");
    for (int round = 0; round < 2 && !value; round++) {
        snprintf(*name, sizeof(*name), "%.*s%s%s", stem, pattern,
                 round == 0 && pattern[stem] ? "PROFILES_" : "",
                 pattern + stem + (pattern[stem] != '\0'));
        for (char *at = *name; round == 1 && *at; at++)
            *at = (char)toupper((uint8_t)*at);
        value = value_of(environment, *name);
    }
    return value;
}

static bool apply_list(struct nb_parser *parser, const struct nb_option *option, char *list,
                       struct nb_error *error)
{
    for (char *item; (item = strsep(&list, ","));) {
        item = nb_text_trim(item);
        if (nb_text_percent_decode(item, strlen(item), item, SIZE_MAX) != strlen(item))
            return NB_FAIL(error, "%%00 is not text; leave it out");
        if (*item && !nb_option_apply(parser, option, item, error))
            return false;
    }
    return true;
}

bool nb_read_environment(struct nb_parser *parser, char *const *environment, struct nb_error *error)
{
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        char name[64];
        struct nb_error cause;
        const char *value = it->variable ? look_up(environment, it->variable, &name) : NULL;
        if (!value || (parser->origins[it - nb_options] && it->kind != NB_OPTION_PAIRS))
            continue;
        parser->path_is_exact |= nb_text_ends_with(name, "_PROFILES_ENDPOINT");
        char *copy = nb_parser_keep(parser, value, &cause);
        if (!copy || !(it->kind == NB_OPTION_PAIRS
                           ? apply_list(parser, it, copy, &cause)
                           : nb_option_apply(parser, it, nb_text_trim(copy), &cause)))
            return NB_FAIL(error, "%s: %s", name, cause.message);
    }
    return true;
}

/* ---- The file ---- */

static size_t quote_at(const char *text, const char *const *quotes)
{
    while (*quotes && strncmp(text, *quotes, strlen(*quotes)) != 0)
        quotes++;
    return *quotes ? strlen(*quotes) : 0;
}

/* Takes off quotes, and a comment that follows a space. Word processors curl their quotes. */
static bool unquote(char **value, struct nb_error *error)
{
    static const char *const doubles[] = {"\"", "\u201c", "\u201d", NULL};
    static const char *const singles[] = {"'", "\u2018", "\u2019", NULL};
    char *at = *value = nb_text_trim(*value);
    const char *const *quotes = quote_at(at, doubles)   ? doubles
                                : quote_at(at, singles) ? singles
                                                        : NULL;
    if (!quotes) {
        while (*at && !(strchr("#;", *at) && (at == *value || isblank((uint8_t)at[-1]))))
            at++;
        *at = '\0';
        *value = nb_text_trim(*value);
        return true;
    }
    for (at = *value += quote_at(at, quotes); *at && !quote_at(at, quotes);)
        at++;
    if (*at == '\0' || !strchr("#;", *nb_text_trim(at + quote_at(at, quotes))))
        return NB_FAIL(error, "its quotes do not enclose the value; use one pair around it all");
    *at = '\0';
    return true;
}

/* What does not look like a key may be a secret that has lost its own, and is not quoted. */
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

static bool take_line(void *parser, char *line, struct nb_error *error)
{
    struct nb_error cause;
    bool has_value = line[strcspn(line, "=#;")] == '=';
    const struct nb_option *option = option_for(nb_text_trim(strsep(&line, "=#;")), error);
    if (!option)
        return false;
    char *value = NULL;
    if ((has_value &&
         !(unquote(&line, &cause) && (value = nb_parser_keep(parser, line, &cause)))) ||
        !nb_option_apply(parser, option, value, &cause))
        return NB_FAIL(error, "%s: %s", option->name, cause.message);
    return true;
}

bool nb_read_config_file(struct nb_parser *parser, const char *path, struct nb_error *error)
{
    return nb_settings_file_read(path, take_line, parser, error);
}
