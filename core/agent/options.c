#include "agent/options.h"

#include "base/text.h"
#include "base/values.h"

#include <stdio.h>

#define DEFAULT_FREQUENCY_HZ 99
#define DEFAULT_DURATION_MS 10000
#define DAY_MS (UINT64_C(24) * 3600 * 1000)

struct parser {
    struct nb_config *config;
    enum nb_intent intent;
    bool has_duration;
};

/* The one argument of an option's setter. */
struct setting {
    struct parser *parser;
    struct nb_config *config;
    char *text;
    uint64_t number; /* for NUMBER and TRUTH */
    struct nb_error *error;
};

struct option {
    const char *name;
    char letter;
    enum {
        FLAG,
        TRUTH,
        NUMBER,
        TEXT
    } kind; /* TRUTH is a flag that may be told true or false */
    const char *placeholder;
    bool (*set)(const struct setting *setting);
    const char *help;
    uint64_t least, most;
};

/* Defines a setter that only assigns. */
#define SETTER(name, assignment)                                                                   \
    static bool name(const struct setting *s)                                                      \
    {                                                                                              \
        assignment;                                                                                \
        return true;                                                                               \
    }

SETTER(set_pid, s->config->pid = (uint32_t)s->number)
SETTER(set_cgroup, s->config->cgroup = s->text)
SETTER(set_cpu, s->config->cpu = (uint32_t)s->number)
SETTER(set_skip_idle, s->config->skip_idle = true)
SETTER(set_frequency, s->config->frequency_hz = (uint32_t)s->number)
SETTER(set_time, s->config->duration_ms = s->number; s->parser->has_duration = true)
SETTER(set_flush_interval, s->config->flush_interval_ms = s->number)
SETTER(set_group_by_process, s->config->group_by_process = true)
SETTER(set_group_by_cpu, s->config->group_by_cpu = true)
SETTER(set_top, s->config->top = true)
SETTER(set_stats_file, s->config->stats_path = s->text)
SETTER(set_nothing, (void)s)
SETTER(set_help, s->parser->intent = NB_INTENT_HELP)
SETTER(set_version, s->parser->intent = NB_INTENT_VERSION)

static bool set_output(const struct setting *s)
{
    if (s->config->output_count == NB_OUTPUT_LIMIT)
        return NB_FAIL(s->error, "too many files; give at most %d", NB_OUTPUT_LIMIT);
    struct nb_output *output = &s->config->outputs[s->config->output_count++];
    output->path = s->text;
    return nb_render_choose(s->text, &output->render, s->error);
}

static bool set_endpoint(const struct setting *s)
{
    s->config->exports = true;
    return nb_endpoint_parse(s->text, &s->config->endpoint, s->error);
}

static bool set_insecure(const struct setting *s)
{
    return s->number || NB_FAIL(s->error, "this build has no TLS; send to a Collector or a proxy "
                                          "nearby, in plaintext");
}

static bool check_label_text(const char *text, struct nb_error *error)
{
    if (strlen(text) >= NB_LABEL_SIZE)
        return NB_FAIL(error, "'%.20s...' is too long; keep it to %d bytes", text,
                       NB_LABEL_SIZE - 1);
    return nb_text_is_clean(text) ||
           NB_FAIL(error, "'%s' is not text; use UTF-8 without control characters", text);
}

static bool set_service(const struct setting *s)
{
    s->config->service = s->text;
    return check_label_text(s->text, s->error);
}

static bool set_label(const struct setting *s)
{
    struct nb_config *config = s->config;
    char *equals = strchr(s->text, '=');
    if (!equals || equals == s->text || equals[1] == '\0')
        return NB_FAIL(s->error, "'%.40s' is not a label; write KEY=VALUE", s->text);
    *equals = '\0';
    struct nb_label label = {s->text, equals + 1};
    if (strcmp(label.key, "service.name") == 0)
        return NB_FAIL(s->error, "service.name is not a label; use --otlp-service-name");
    for (size_t i = 0; i < config->label_count; i++) {
        if (strcmp(config->labels[i].key, label.key) == 0)
            return NB_FAIL(s->error, "'%.40s' is given twice; keep one", label.key);
    }
    if (config->label_count == NB_LABEL_LIMIT)
        return NB_FAIL(s->error, "too many labels; give at most %d", NB_LABEL_LIMIT);
    config->labels[config->label_count++] = label;
    return check_label_text(label.key, s->error) && check_label_text(label.value, s->error);
}

static bool set_memory(const struct setting *s)
{
    uint64_t bytes;
    if (!nb_value_size(s->text, 1024 * NB_MIB, &bytes, s->error))
        return false;
    s->config->memory_bytes = (size_t)NB_MAX(bytes, 1); /* 0 is too small, and not the default */
    return true;
}

/* clang-format off */
static const struct option options[] = {
    {"output", 'o', TEXT, "FILE", set_output, "write a .svg flame graph or .folded stacks", 0, 0},
    {"top", 0, FLAG, "", set_top, "print the top functions (default with no sink)", 0, 0},
    {"otlp-endpoint", 0, TEXT, "HOST:PORT", set_endpoint, "send to an OTLP gRPC receiver", 0, 0},
    {"otlp-service-name", 0, TEXT, "NAME", set_service, "default: the command's, or each program's", 0, 0},
    {"otlp-insecure", 0, TRUTH, "", set_insecure, NULL, 0, 0},
    {"label", 0, TEXT, "KEY=VALUE", set_label, "add a resource attribute; repeatable", 0, 0},
    {"pid", 'p', NUMBER, "PID", set_pid, "profile one process", 1, INT32_MAX},
    {"cgroup", 0, TEXT, "PATH", set_cgroup, "profile a cgroup and those below it", 0, 0},
    {"cpu", 0, NUMBER, "N", set_cpu, "sample one CPU only", 0, UINT16_MAX},
    {"skip-idle", 0, FLAG, "", set_skip_idle, "leave out idle time", 0, 0},
    {"time", 't', NUMBER, "MS", set_time, "stop after this long; 0 = until stopped", 0, 3650 * DAY_MS},
    {"flush-interval", 0, NUMBER, "MS", set_flush_interval, "send and write this often, until stopped", 1, DAY_MS},
    {"frequency", 'f', NUMBER, "HZ", set_frequency, "samples a second on each CPU (99)", 1, 10000},
    {"group-by-process", 0, FLAG, "", set_group_by_process, "put each process's stacks under one frame", 0, 0},
    {"group-by-cpu", 0, FLAG, "", set_group_by_cpu, "put each CPU's stacks under one frame", 0, 0},
    {"memory", 0, TEXT, "SIZE", set_memory, "the whole cost to the device, such as 4M", 0, 0},
    {"stats-file", 0, TEXT, "FILE", set_stats_file, "write memory use and losses as JSON", 0, 0},
    {"dwarf", 0, TRUTH, "", set_nothing, NULL, 0, 0},
    {"help", 'h', FLAG, "", set_help, NULL, 0, 0},
    {"version", 'V', FLAG, "", set_version, NULL, 0, 0},
};
/* clang-format on */

void nb_options_help(struct nb_writer *writer)
{
    nb_writer_text(writer, "Usage: nanobee [OPTION]... [-- COMMAND...]     "
                           "(default: the whole system, 10 s)\n"
                           "       nanobee check (what this device can do)   "
                           "nanobee id FILE... (their ids)\n");
    for (const struct option *option = options; option < options + NB_COUNT(options); option++) {
        char usage[40];
        const char letter[] = {'-', option->letter, ',', '\0'};
        snprintf(usage, sizeof(usage), "%-3s --%s %s", option->letter ? letter : "", option->name,
                 option->placeholder);
        if (option->help)
            nb_writer_format(writer, " %-30s %s\n", usage, option->help);
    }
    nb_writer_text(writer,
                   " -h, --help; -V, --version; --dwarf and --otlp-insecure[=true] are always on\n"
                   "Examples:\n"
                   "  nanobee -o flame.svg -- ./my-app\n"
                   "  nanobee --pid 1234 --time 5000\n"
                   "  nanobee --otlp-endpoint 127.0.0.1:4317 --flush-interval 10000 --skip-idle\n");
}

static bool refuse_unknown(const char *name, struct nb_error *error)
{
    const char *nearest = NULL;
    size_t least = strlen(name) > 4 ? 3 : 2;
    for (size_t i = 0; i < NB_COUNT(options); i++) {
        bool part = strlen(name) >= 4 && strstr(options[i].name, name);
        size_t distance = part ? 1 : nb_edit_distance(name, options[i].name);
        if (distance < least) {
            least = distance;
            nearest = options[i].name;
        }
    }
    if (nearest)
        return NB_FAIL(error, "unknown option --%s; did you mean --%s?", name, nearest);
    return NB_FAIL(error, "unknown option --%s; see nanobee --help", name);
}

/* Finds the option in "--name", "--name=text", "-x" or "-xtext". `*text` is NULL if it has none. */
static bool identify(char *word, const struct option **found, char **text, struct nb_error *error)
{
    if (word[0] != '-' || word[1] == '\0')
        return NB_FAIL(error, "unexpected '%.60s'; a command goes after --, as in nanobee -- %.60s",
                       word, word);
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word + 2, "=") : 0;
    char *rest = word + 2 + length;
    *text = *rest == '\0' ? NULL : rest + (*rest == '=');

    char name[64];
    snprintf(name, sizeof(name), "%.*s", (int)length, word + 2);
    for (*found = options; *found < options + NB_COUNT(options); ++*found) {
        if (is_long ? strcmp((*found)->name, name) == 0 : (*found)->letter == word[1])
            return true;
    }
    return is_long ? refuse_unknown(name, error)
                   : NB_FAIL(error, "unknown option %.60s; see nanobee --help", word);
}

/* Completes the setting, from the next word if need be. */
static bool read_value(const struct option *option, char ***next, struct setting *s)
{
    bool truth = true;
    if (option->kind == FLAG)
        return !s->text || NB_FAIL(s->error, "it takes no value; leave out '%.40s'", s->text);
    if (option->kind == TRUTH) {
        if (!s->text && **next && nb_value_truth(**next, &truth))
            s->text = *(*next)++;
        truth = true;
        if (s->text && !nb_value_truth(s->text, &truth))
            return NB_FAIL(s->error, "'%.40s' will not do; give true or false", s->text);
        s->number = truth;
        return true;
    }

    if (!s->text && **next && strncmp(**next, "--", 2) != 0)
        s->text = *(*next)++;
    if (!s->text || s->text[0] == '\0')
        return NB_FAIL(s->error, "its value is missing; write --%s %s", option->name,
                       option->placeholder);
    return option->kind == TEXT ||
           nb_value_number(s->text, option->least, option->most, &s->number, s->error);
}

static bool parse_option(struct parser *parser, char ***next, struct nb_error *error)
{
    struct nb_error cause;
    struct setting setting = {parser, parser->config, .error = &cause};
    const struct option *option;
    if (!identify(*(*next)++, &option, &setting.text, error))
        return false;
    if (!read_value(option, next, &setting) || !option->set(&setting))
        return NB_FAIL(error, "--%s: %s", option->name, cause.message);
    return true;
}

static bool settle(const struct parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    if (config->command && !config->command[0])
        return NB_FAIL(error, "no command follows --; give one, or leave out the --");
    if ((config->command != NULL) + (config->pid != 0) + (config->cgroup != NULL) > 1)
        return NB_FAIL(error, "--pid, --cgroup and a command exclude each other; give one");

    for (size_t i = 0; config->stats_path && i < config->output_count; i++) {
        if (strcmp(config->outputs[i].path, config->stats_path) == 0)
            return NB_FAIL(error,
                           "--output and --stats-file name the same file; give each its own");
    }

    bool has_end = config->command || config->pid || config->flush_interval_ms;
    if (!parser->has_duration && !has_end)
        config->duration_ms = DEFAULT_DURATION_MS;
    config->top |= !config->exports && config->output_count == 0;
    return true;
}

static bool parse_subcommand(char **words, struct parser *parser, struct nb_error *error)
{
    parser->intent = strcmp(words[0], "id") == 0 ? NB_INTENT_ID : NB_INTENT_CHECK;
    char **rest = words + 1;
    if (*rest && (strcmp(*rest, "--help") == 0 || strcmp(*rest, "-h") == 0))
        parser->intent = NB_INTENT_HELP;
    rest += *rest && strcmp(*rest, "--") == 0;
    parser->config->files = rest;
    if (parser->intent == NB_INTENT_CHECK && *rest)
        return NB_FAIL(error, "unexpected '%.60s'; check takes no arguments", *rest);
    return parser->intent != NB_INTENT_ID || *rest ||
           NB_FAIL(error, "no file follows id; write nanobee id FILE...");
}

bool nb_options_parse(char *argv[], struct nb_config *config, enum nb_intent *intent,
                      struct nb_error *error)
{
    *config = (struct nb_config){.cpu = NB_NONE, .frequency_hz = DEFAULT_FREQUENCY_HZ};
    struct parser parser = {config, NB_INTENT_PROFILE, false};
    char **next = argv + (argv[0] != NULL);
    if (*next && (strcmp(*next, "check") == 0 || strcmp(*next, "id") == 0) &&
        !parse_subcommand(next, &parser, error))
        return false;
    while (*next && parser.intent == NB_INTENT_PROFILE) {
        if (strcmp(*next, "--") == 0) {
            config->command = next + 1;
            break;
        }
        if (!parse_option(&parser, &next, error))
            return false;
    }
    *intent = parser.intent;
    return parser.intent != NB_INTENT_PROFILE || settle(&parser, error);
}
