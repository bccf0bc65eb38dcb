#include "options/option.h"

#include "base/option_values.h"
#include "base/text.h"

const struct nb_subcommand nb_subcommands[] = {
    {"query", NB_ACTION_QUERY, NB_FOR_QUERY},
    {"symbolize", NB_ACTION_SYMBOLIZE, NB_FOR_SYMBOLIZE},
    {"incidents", NB_ACTION_INCIDENTS, NB_FOR_INCIDENTS},
    {"store", NB_ACTION_LIST_STORE, NB_FOR_STORE},
    {"diff", NB_ACTION_DIFF, NB_FOR_DIFF},
    {"status", NB_ACTION_STATUS, NB_FOR_STATUS},
    {"capture", NB_ACTION_CAPTURE, NB_FOR_CAPTURE},
    {"mark", NB_ACTION_MARK, NB_FOR_MARK_OR_RELOAD},
    {"reload", NB_ACTION_RELOAD, NB_FOR_MARK_OR_RELOAD},
    {"check", NB_ACTION_CHECK, NB_FOR_CHECK},
    {"symbfile", NB_ACTION_SYMBFILE, NB_FOR_SYMBFILE},
    {NULL, NB_ACTION_PROFILE, 0},
};

const struct nb_subcommand *nb_subcommand_of(enum nb_action action)
{
    const struct nb_subcommand *it = nb_subcommands;
    while (it->name && it->action != NB_MIN(action, NB_ACTION_LIST_STORE))
        it++;
    return it;
}

const struct nb_option *nb_option_named(const char *name, const char *prefix,
                                        struct nb_error *error)
{
    const char *nearest = NULL;
    size_t least = strlen(name) > 4 ? 3 : 2;
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        if (strcmp(it->name, name) == 0)
            return it;
        bool part = strlen(name) >= 4 && strstr(it->name, name);
        size_t distance = part ? 1 : nb_edit_distance(name, it->name);
        if (distance < least) {
            least = distance;
            nearest = it->name;
        }
    }
    const char *noun = *prefix ? "option" : "key";
    if (strncmp(name, "codeguru", strlen("codeguru")) == 0 || strcmp(name, "profiling-group") == 0)
        nb_error_set(error, "%s%s: " NB_NO_CODEGURU, prefix, name);
    else if (nearest)
        nb_error_set(error, "unknown %s %s%s; did you mean %s%s?", noun, prefix, name, prefix,
                     nearest);
    else
        nb_error_set(error, "unknown %s %s%s; see nanobee --help=all", noun, prefix, name);
    return NULL;
}

char *nb_parser_copy(struct nb_parser *parser, const char *text, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    size_t size = strlen(text) + 1;
    if (size > sizeof(config->text) - config->text_size) {
        nb_error_set(error, "the settings are too long; keep them to %zu bytes in all",
                     sizeof(config->text));
        return NULL;
    }
    config->text_size += size;
    return memcpy(config->text + config->text_size - size, text, size);
}

static bool read_value(const struct nb_option *option, struct nb_setting *s)
{
    bool is_true = true;
    if (option->kind == NB_OPTION_FLAG || option->kind == NB_OPTION_BOOL) {
        if (s->text && !nb_value_bool(s->text, &is_true))
            return NB_FAIL(s->error, "'%.40s' will not do; give true or false", s->text);
        s->number = is_true;
        return true;
    }
    if (!s->text && option->kind == NB_OPTION_OPTIONAL)
        return true;
    if (!s->text || s->text[0] == '\0')
        return NB_FAIL(s->error, "its value is missing; give %s", option->placeholder);
    switch (option->kind) {
    case NB_OPTION_NUMBER:
        return nb_value_number(s->text, option->least, option->most, &s->number, s->error);
    case NB_OPTION_DURATION:
        return nb_value_duration(s->text, option->least, option->most, &s->number, s->error);
    case NB_OPTION_CHOICE:
        return nb_value_choice(s->text, option->placeholder, &s->number, s->error);
    default:
        return true;
    }
}

/* Only subcommands refuse a second value. When profiling, a script can override earlier flags. */
static bool is_second_value(const struct nb_parser *parser, const struct nb_option *option,
                            const char *text)
{
    const char *first = parser->texts[option - nb_options];
    return option->single_for & nb_subcommand_of(parser->action)->bit && first && text &&
           strcmp(first, text) != 0;
}

bool nb_option_apply(struct nb_parser *parser, const struct nb_option *option, char *text,
                     struct nb_error *error)
{
    uint8_t *origin = &parser->origins[option - nb_options];
    uint32_t *digest = &parser->config->digests[option - nb_options];
    if ((*origin && *origin != parser->origin && option->kind != NB_OPTION_PAIRS) ||
        (parser->is_undone[option - nb_options] && parser->origin != NB_FROM_FLAGS))
        return true;
    if (*origin && parser->origin == NB_FROM_FILE && option->kind < NB_OPTION_TEXTS)
        return NB_FAIL(error, "it is given twice; keep one");
    if (is_second_value(parser, option, text))
        return NB_FAIL(error, "it is given twice, with different values; keep one");
    *digest = nb_text_hash(*digest + 1, text, text ? strlen(text) : 0);
    struct nb_setting setting = {parser, parser->config, .error = error};
    setting.text = text;
    if (!read_value(option, &setting) || !option->set(&setting))
        return false;
    *origin = (uint8_t)parser->origin;
    parser->texts[option - nb_options] = text;
    return true;
}
