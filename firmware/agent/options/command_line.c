#include "options/command_line.h"

#include "options/option.h"

#include "base/option_values.h"
#include "base/text.h"
#include "control/control_socket.h"
#include "incident/incident.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#define DEFAULT_FREQUENCY_HZ 99
#define DEFAULT_HEAP_SAMPLE_BYTES (64 * NB_KIB)
#define DEFAULT_TIMEOUT_MS 10000
#define DEFAULT_STORE_BYTES (16 * NB_MIB)
#define DEFAULT_REFRESH_MS 1000
#define DEFAULT_SYNC_MS 30000
#define DEFAULT_COOLDOWN_MS 300000
#define DEFAULT_REPLAY_BYTES_PER_MINUTE 1000000

struct words {
    char **next;
    bool follows_secret; /* a stray word may then be the rest of a secret, so it is not quoted */
};

/* Finds the option in "--name", "--name=text", "-x" or "-xtext". `*text` is NULL if it has none. */
static const struct nb_option *find_option(char *word, char **text, struct nb_error *error)
{
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word + 2, "=") : 0;
    char *rest = word + 2 + length;
    *text = *rest == '\0' ? NULL : rest + (*rest == '=');

    char name[64];
    snprintf(name, sizeof(name), "%.*s", (int)length, word + 2);
    if (is_long)
        return nb_option_named(name, "--", error);
    for (const struct nb_option *it = nb_options; it < nb_options + nb_option_count; it++) {
        if (it->letter == word[1])
            return it;
    }
    nb_error_set(error, "unknown option %.60s; see nanobee --help", word);
    return NULL;
}

static char *next_value(enum nb_action action, const struct nb_option *option, struct words *words)
{
    bool is_true;
    const char *word = *words->next;
    if (option->letter == 'h')
        return action >= NB_ACTION_DIFF ? "all" : "usual";
    if (!word || option->kind == NB_OPTION_FLAG)
        return NULL;
    bool is_value = option->kind == NB_OPTION_BOOL       ? nb_value_bool(word, &is_true)
                    : option->kind == NB_OPTION_OPTIONAL ? word[0] != '-'
                                                         : strncmp(word, "--", 2) != 0;
    return is_value ? *words->next++ : NULL;
}

static bool check_use(enum nb_action action, const struct nb_option *option, struct nb_error *error)
{
    const struct nb_subcommand *subcommand = nb_subcommand_of(action);
    if (action == NB_ACTION_PROFILE)
        return !(option->taken_by & NB_NOT_FOR_PROFILING) ||
               NB_FAIL(error, "--%s is for nanobee %s; see nanobee --help=all", option->name,
                       option->taken_by & NB_FOR_QUERY ? "query" : "diff");
    return option->taken_by & subcommand->bit ||
           NB_FAIL(error, "%s does not take --%s; leave it out", subcommand->name, option->name);
}

/* --json is a switch for subcommands. For a run, a later row of that name takes a file. */
static const struct nb_option *row_for(enum nb_action action, const struct nb_option *option)
{
    for (const struct nb_option *it = option + 1;
         action == NB_ACTION_PROFILE && it < nb_options + nb_option_count; it++) {
        if (strcmp(it->name, option->name) == 0)
            return it;
    }
    return option;
}

/* Takes "--no-NAME", unless that is an option itself. */
static bool undo_option(struct nb_parser *parser, const char *word)
{
    static const char prefix[] = "--no-";
    struct nb_error ignored;
    if (parser->action != NB_ACTION_PROFILE || strncmp(word, prefix, strlen(prefix)) != 0 ||
        nb_option_named(word + 2, "", &ignored))
        return false;
    const struct nb_option *option = nb_option_named(word + strlen(prefix), "", &ignored);
    if (!option || option->is_only_a_flag)
        return false;
    parser->is_undone[option - nb_options] = true;
    return true;
}

static bool parse_option(struct nb_parser *parser, struct words *words, struct nb_error *error)
{
    struct nb_error cause;
    char *text;
    if (undo_option(parser, *words->next)) {
        words->next++;
        return true;
    }
    const struct nb_option *option = find_option(*words->next++, &text, error);
    option = option ? row_for(parser->action, option) : NULL;
    if (!option || !check_use(parser->action, option, error))
        return false;
    words->follows_secret = option->set == nb_set_header;
    return nb_option_apply(parser, option, text ? text : next_value(parser->action, option, words),
                           &cause) ||
           NB_FAIL(error, "--%s: %s", option->name, cause.message);
}

static bool parse_mark(struct nb_parser *parser, const char *word, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    char text[NB_INCIDENT_TEXT_SIZE + 8];
    if (config->mark)
        return NB_FAIL(error, "unexpected '%.60s'; mark takes one text, so put it in quotes", word);
    const size_t length = nb_text_clean(word, strlen(word), text, sizeof(text));
    config->mark = length > 0 ? nb_parser_copy(parser, text, error) : NULL;
    return length < NB_INCIDENT_TEXT_SIZE ||
           NB_FAIL(error, "the mark's text is too long; keep it to %d bytes",
                   NB_INCIDENT_TEXT_SIZE - 1);
}

static bool parse_operand(struct nb_parser *parser, struct words *words, struct nb_error *error)
{
    const char *word = *words->next;
    if (words->follows_secret)
        return NB_FAIL(error, "a stray word follows --otlp-header; put its value in quotes");
    if (parser->action == NB_ACTION_DIFF) {
        struct nb_diff_side *sides = parser->config->sides;
        if (sides[1].operand)
            return NB_FAIL(error, "unexpected '%.60s'; diff takes two profiles", word);
        sides[sides[0].operand != NULL].operand = *words->next++;
        return true;
    }
    if (parser->action == NB_ACTION_CHECK)
        return NB_FAIL(error, "unexpected '%.60s'; check takes no arguments but --pid", word);
    if (parser->action == NB_ACTION_MARK)
        return parse_mark(parser, *words->next++, error);
    uint64_t id;
    if (parser->action == NB_ACTION_INCIDENTS && !parser->config->incident &&
        nb_value_number(word, 1, UINT32_MAX - 1, &id, error)) {
        parser->config->incident = (uint32_t)id;
        words->next++;
        return true;
    }
    if (parser->action == NB_ACTION_INCIDENTS)
        return NB_FAIL(
            error, "unexpected '%.60s'; write nanobee incidents --store DIR, with one id or none",
            word);
    if (parser->action >= NB_ACTION_STATUS && parser->action < NB_ACTION_QUERY)
        return NB_FAIL(error, "unexpected '%.60s'; %s takes only options", word,
                       nb_subcommand_of(parser->action)->name);
    if (parser->action == NB_ACTION_SYMBOLIZE && parser->config->report.store.path)
        return NB_FAIL(error, "unexpected '%.60s'; symbolize takes one store or recording", word);
    if (parser->action == NB_ACTION_SYMBOLIZE) {
        parser->config->report.store.path = *words->next++;
        return true;
    }
    if (parser->action >= NB_ACTION_QUERY)
        return NB_FAIL(error, "unexpected '%.60s'; a folder goes after --store", word);
    if (parser->action != NB_ACTION_SYMBFILE)
        return NB_FAIL(error, "unexpected '%.60s'; a command goes after --, as in nanobee -- %.60s",
                       word, word);
    if (parser->config->files)
        return NB_FAIL(error, "unexpected '%.60s'; symbfile takes one file", word);
    parser->config->files = words->next++;
    return true;
}

static bool parse_flags(struct nb_parser *parser, struct words words, struct nb_error *error)
{
    const enum nb_action action = parser->action;
    while (*words.next && parser->action == action) {
        const char *word = *words.next;
        if (strcmp(word, "--") == 0 && action == NB_ACTION_PROFILE) {
            parser->config->collect.command = words.next + 1;
            break;
        }
        if (strcmp(word, "--") == 0 && action == NB_ACTION_MARK && words.next[1]) {
            words.next++;
            if (!parse_operand(parser, &words, error))
                return false;
            continue;
        }
        bool is_range = action == NB_ACTION_DIFF && word[0] == '-' && isdigit((uint8_t)word[1]);
        if (!(word[0] == '-' && word[1] && !is_range ? parse_option : parse_operand)(parser, &words,
                                                                                     error))
            return false;
    }
    return true;
}

static bool parse_symbfile(struct nb_parser *parser, char **words, struct nb_error *error)
{
    const struct nb_config *config = parser->config;
    if (!parse_flags(parser, (struct words){.next = words}, error))
        return false;
    if (parser->action != NB_ACTION_SYMBFILE)
        return true;
    return config->files && config->symbfile_path
               ? nb_parser_validate(parser, error)
               : NB_FAIL(error, "a file is missing; write nanobee symbfile FILE -o OUT");
}

/* For diff, symbolize and incidents. */
static bool parse_reader(struct nb_parser *parser, char **words, struct nb_error *error)
{
    const enum nb_action action = parser->action;
    return parse_flags(parser, (struct words){.next = words}, error) &&
           (parser->action != action || nb_parser_validate_query(parser, error));
}

/* For the subcommands that ask a running agent. They read neither variables nor the settings file.
 */
static bool parse_client(struct nb_parser *parser, char **words, struct nb_error *error)
{
    parser->config->control_path = NB_SERVICE_CONTROL_PATH;
    if (!parse_flags(parser, (struct words){.next = words}, error))
        return false;
    if (parser->action == NB_ACTION_MARK && !parser->config->mark)
        return NB_FAIL(error, "the text is missing; write nanobee mark 'firmware 2.1 installed'");
    return parser->action != NB_ACTION_CAPTURE || nb_parser_validate(parser, error);
}

static bool parse_plain_subcommand(struct nb_parser *parser, char **words, struct nb_error *error)
{
    char **rest = words + 1;
    if (*rest && (strcmp(*rest, "--help") == 0 || strcmp(*rest, "-h") == 0))
        parser->action = NB_ACTION_HELP;
    rest += *rest && strcmp(*rest, "--") == 0;
    parser->config->files = rest;
    if (parser->action == NB_ACTION_CHECK)
        return parse_flags(parser, (struct words){.next = rest}, error);
    return parser->action != NB_ACTION_ID || *rest ||
           NB_FAIL(error, "no file follows id; write nanobee id FILE...");
}

static struct nb_parser *begin_origin(struct nb_parser *parser, enum nb_setting_origin origin)
{
    const struct nb_config *config = parser->config;
    parser->origin = origin;
    parser->has_target = config->collect.command || config->collect.pid || config->collect.cgroup;
    parser->earlier_labels = config->report.label_count;
    parser->earlier_headers = parser->header_count;
    return parser;
}

static bool parse_run(struct nb_parser *parser, char **words, struct nb_option_sources sources,
                      struct nb_error *error)
{
    if (!parse_flags(parser, (struct words){.next = words}, error))
        return false;
    if (parser->action != NB_ACTION_PROFILE)
        return true;
    const char *path = parser->config_path;
    if (!path && sources.default_path && access(sources.default_path, F_OK) == 0)
        path = sources.default_path;
    if (!nb_read_environment(begin_origin(parser, NB_FROM_ENVIRONMENT), sources.environment,
                             error) ||
        (path && !nb_read_config_file(begin_origin(parser, NB_FROM_FILE), path, error)))
        return false;
    struct nb_config *config = parser->config;
    if (nb_is_service(sources.environment)) {
        const struct nb_option *control = nb_option_named("control", "", error);
        config->is_control_optional =
            !config->control_path && !parser->is_undone[control - nb_options];
        config->control_path =
            config->is_control_optional ? NB_SERVICE_CONTROL_PATH : config->control_path;
    } else if (!parser->config_path) {
        nb_log_keys_from_file(parser, path);
    }
    return nb_parser_validate(parser, error);
}

/* A device's own settings would send every query to its receiver. So the settings file is not read,
 * and the environment is read only if a flag gives an endpoint. */
static bool parse_query_or_store(struct nb_parser *parser, char **words, char *const *environment,
                                 struct nb_error *error)
{
    const char *verb = words[1] ? words[1] : "";
    bool is_query = parser->action == NB_ACTION_QUERY;
    bool has_verb = !is_query && (strcmp(verb, "list") == 0 || strcmp(verb, "verify") == 0);
    parser->action = is_query         ? NB_ACTION_QUERY
                     : verb[0] == 'v' ? NB_ACTION_VERIFY_STORE
                                      : NB_ACTION_LIST_STORE;
    if (!is_query && !has_verb && strcmp(verb, "--help") != 0 && strcmp(verb, "-h") != 0)
        return NB_FAIL(error,
                       "list or verify must follow store; write nanobee store list --store DIR");
    if (!parse_flags(parser, (struct words){.next = words + 1 + has_verb}, error))
        return false;
    if (parser->action < NB_ACTION_QUERY)
        return true;
    return (!parser->config->report.exports ||
            nb_read_environment(begin_origin(parser, NB_FROM_ENVIRONMENT), environment, error)) &&
           nb_parser_validate_query(parser, error);
}

static bool parse_words(struct nb_parser *parser, char **words, struct nb_option_sources sources,
                        struct nb_error *error)
{
    const struct nb_subcommand *subcommand = nb_subcommands;
    while (subcommand->name && !(*words && strcmp(*words, subcommand->name) == 0))
        subcommand++;
    parser->action = *words && strcmp(*words, "id") == 0 ? NB_ACTION_ID : subcommand->action;
    switch (parser->action) {
    case NB_ACTION_PROFILE:
        return parse_run(parser, words, sources, error);
    case NB_ACTION_SYMBFILE:
        return parse_symbfile(parser, words + 1, error);
    case NB_ACTION_DIFF:
    case NB_ACTION_SYMBOLIZE:
    case NB_ACTION_INCIDENTS:
        return parse_reader(parser, words + 1, error);
    case NB_ACTION_CHECK:
    case NB_ACTION_ID:
        return parse_plain_subcommand(parser, words, error);
    case NB_ACTION_QUERY:
    case NB_ACTION_LIST_STORE:
        return parse_query_or_store(parser, words, sources.environment, error);
    default:
        return parse_client(parser, words + 1, error);
    }
}

bool nb_options_parse(struct nb_option_sources sources, struct nb_config *config,
                      enum nb_action *action, struct nb_error *error)
{
    memset(config, 0, sizeof(*config));
    config->collect.cpu = NB_NONE;
    config->collect.frequency_hz = DEFAULT_FREQUENCY_HZ;
    config->collect.tracing.heap_sample_bytes = DEFAULT_HEAP_SAMPLE_BYTES;
    config->collect.triggers.cooldown_ms = DEFAULT_COOLDOWN_MS;
    config->report.refresh_ms = DEFAULT_REFRESH_MS;
    config->collect.tracing.min_wait_ns = 1000;
    config->collect.tracing.max_wait_ns = UINT64_MAX;
    config->report.exit_timeout_ms = config->report.export.timeout_ms = DEFAULT_TIMEOUT_MS;
    config->report.store =
        (struct nb_store_config){NULL, DEFAULT_STORE_BYTES, DEFAULT_SYNC_MS, true};
    config->report.export.replay_bytes = DEFAULT_REPLAY_BYTES_PER_MINUTE;
    config->report.export.attributes = 1U << NB_THREAD_NAME;
    config->report.export.replay_period_ms = 60000;
    config->query = (struct nb_query){.to_ms = UINT64_MAX, .boots_back = NB_NONE};
    config->criteria.pids = config->collect.pids;

    struct nb_parser parser = {.config = config,
                               .origin = NB_FROM_FLAGS,
                               .wants_only_secrets = sources.wants_only_secrets};
    char **words = sources.argv + (sources.argv[0] != NULL);
    const bool parsed = parse_words(&parser, words, sources, error);
    *action = parser.action == NB_ACTION_PROFILE && config->probe_to_list.pattern
                  ? NB_ACTION_LIST_PROBES
                  : parser.action;
    return parsed;
}
