/* The options that say what a query is narrowed to and how it answers, and what follows from them.
 */
#include "options/option.h"

bool nb_set_thread(const struct nb_setting *s)
{
    return nb_append_text(s, s->config->criteria.threads, NB_CRITERION_LIMIT);
}

bool nb_set_match(const struct nb_setting *s)
{
    regex_t pattern;
    s->config->criteria.pattern = s->text;
    if (!NB_WITH_STORE)
        return true;
    if (!nb_regex_compile(s->text, &pattern, s->error))
        return false;
    regfree(&pattern);
    return true;
}

/* A level has no stacks, so its local outputs are the table of processes and the chart. */
static bool check_levels(struct nb_config *config, struct nb_error *error)
{
    struct nb_report_config *report = &config->report;
    if (!config->by && (config->prints_json || report->top || !report->exports))
        config->by = NB_BY_PROCESS;
    report->top = false;
    if (report->output_count + report->timed_count > 0 || nb_report_has_live_view(report) ||
        (config->by && config->query.types != nb_level_types()))
        return NB_FAIL(error,
                       "rss has no stacks, and is shown as a table; give it with no --output "
                       "and no other --type");
    return !config->by || config->by == NB_BY_PROCESS || config->by == NB_BY_TIME ||
           NB_FAIL(error, "rss belongs to processes; give --by process or --by time");
}

static bool check_grouping(struct nb_config *config, struct nb_error *error)
{
    if (config->step_ms && config->by != NB_BY_TIME)
        return NB_FAIL(error, "--step is for the chart; give --by time");
    if (config->by && nb_types_count(config->query.types) > 1)
        return NB_FAIL(error, "--by adds up one type; give one, as in --type inuse_space");
    if (config->by && (config->report.top || nb_report_writes_stdout(&config->report)))
        return NB_FAIL(error, "--by and --json print to stdout; leave out --top and -o -");
    if (config->by == NB_BY_EVENT && !config->has_types)
        config->query.types = 1U << NB_TYPE_EVENTS;
    return true;
}

static bool check_views(const struct nb_config *config, struct nb_error *error)
{
    const struct nb_report_config *report = &config->report;
    const bool has_page = nb_listen_address_is_set(&report->web.viewer);
    return !(has_page || report->tui) ||
           (has_page != report->tui && !config->by && !report->exports &&
            !nb_report_has_outputs(report) && report->timed_count == 0) ||
           NB_FAIL(error, "a query with --serve or --tui has no other output; run it twice");
}

bool nb_parser_validate_answers(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    struct nb_report_config *report = &config->report;
    const bool has_levels = config->query.types & nb_level_types();
    config->has_types = config->query.types != 0;
    if (parser->action == NB_ACTION_DIFF)
        return !has_levels ||
               NB_FAIL(error, "diff compares stacks, and rss has none; use query --type rss");
    if (parser->action != NB_ACTION_QUERY && parser->action != NB_ACTION_SYMBOLIZE)
        return true;
    if (has_levels && parser->action == NB_ACTION_SYMBOLIZE)
        return NB_FAIL(error, "rss has no stacks to symbolize; use query --type rss");
    if (config->criteria.pattern && report->exports && report->sends_addresses)
        return NB_FAIL(error,
                       "--match needs names, and addresses are sent; give --otlp-frames names");
    if (has_levels && !check_levels(config, error))
        return false;
    if (config->prints_json && !config->by) {
        config->by = NB_BY_FUNCTION;
        report->top = false;
    }
    if (report->timed_count > 0 && config->has_types &&
        !(config->query.types & (1U << NB_TYPE_CPU | 1U << NB_TYPE_OFF_CPU)))
        return NB_FAIL(
            error, "a trace shows CPU samples and waits; give --type cpu or off_cpu, or no --type");
    if (!check_grouping(config, error) || !check_views(config, error))
        return false;
    const bool has_answer = report->exports || report->output_count + report->timed_count > 0 ||
                            config->by || report->tui ||
                            nb_listen_address_is_set(&report->web.viewer);
    if (!has_answer && !report->top && parser->action == NB_ACTION_SYMBOLIZE)
        report->outputs[report->output_count++] =
            (struct nb_output){NB_STANDARD_OUTPUT, nb_format_of(NB_STANDARD_OUTPUT, error)};
    else
        report->top |= !has_answer;
    return nb_parser_validate_views(parser, error);
}
