/* The options and operands that say what the two sides of a diff are. */
#include "base/option_values.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "options/option.h"
#include "os/clock.h"

#include <stdio.h>

/* The first value applies to both sides. A second value replaces it for the "after" side. */
static bool set_for_sides(const struct nb_setting *s, size_t *count, const char **before,
                          const char **after)
{
    if (s->parser->action != NB_ACTION_DIFF)
        return true;
    if (*count == 0)
        *before = s->text;
    *after = s->text;
    return ++*count <= 2 ||
           NB_FAIL(s->error, "diff compares two; give one for before and one for after");
}

bool nb_set_store(const struct nb_setting *s)
{
    struct nb_diff_side *sides = s->config->sides;
    s->config->report.store.path = s->text;
    return set_for_sides(s, &s->parser->store_count, &sides[0].store, &sides[1].store);
}

bool nb_set_query_service(const struct nb_setting *s)
{
    struct nb_diff_side *sides = s->config->sides;
    s->config->query.service = s->text;
    return set_for_sides(s, &s->parser->service_count, &sides[0].query.service,
                         &sides[1].query.service);
}

bool nb_set_fail_above(const struct nb_setting *s)
{
    s->config->has_fail_above = true;
    return nb_value_percent(s->text, 1e6, &s->config->fail_above_points, s->error);
}

static bool read_range(const char *text, struct nb_query *range, struct nb_error *error)
{
    const uint64_t now_ms = nb_clock_to_wall_ns(nb_clock_now_ns()) / NB_NS_PER_MS;
    const char *dots = strstr(text, "..");
    char from[64];
    if (strncmp(text, "boot:", 5) == 0)
        return nb_read_boot(text + 5, &range->boots_back, error);
    if (!dots)
        return NB_FAIL(error, "'%.60s' is not a range; give FROM..TO, as in -10m..-5m, or boot:-1",
                       text);
    snprintf(from, sizeof(from), "%.*s", (int)(dots - text), text);
    return (!from[0] || nb_timestamp_parse(from, now_ms, &range->from_ms, error)) &&
           (!dots[2] || nb_timestamp_parse(dots + 2, now_ms, &range->to_ms, error)) &&
           (range->from_ms < range->to_ms ||
            NB_FAIL(error, "the range %.80s ends before it starts; swap its ends", text));
}

static bool finish_side(struct nb_parser *parser, struct nb_diff_side *side, struct nb_error *error)
{
    const char *service = side->query.service;
    const char *operand = side->operand ? side->operand : parser->config->sides[0].operand;
    const char *parts[] = {parser->store_count == 2 ? side->store : NULL,
                           parser->service_count == 2 ? service : NULL, operand};
    char title[NB_COUNT(parts) * NB_LABEL_SIZE] = "";
    for (size_t i = 0; i < NB_COUNT(parts); i++) {
        if (parts[i])
            snprintf(title + strlen(title), NB_LABEL_SIZE, "%s%s", *title ? " " : "", parts[i]);
    }
    if (!side->store && operand && nb_text_ends_with(operand, ".raw"))
        return NB_FAIL(error, "%.200s is a recording; give each side as --store FILE", operand);
    side->query = parser->config->query;
    side->query.service = service;
    return (side->title = nb_parser_copy(parser, title, error)) &&
           (!side->store || !operand || read_range(operand, &side->query, error));
}

bool nb_parser_validate_diff(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    /* One folded file may hold both sides. Two stores or services need no ranges. */
    bool has_both =
        config->report.store.path
            ? config->sides[1].operand || parser->store_count == 2 || parser->service_count == 2
            : config->sides[0].operand != NULL;
    if (!has_both)
        return NB_FAIL(error, "diff takes two profiles; write nanobee diff BEFORE AFTER");
    if (!config->report.store.path && config->query.service)
        return NB_FAIL(error, "--service picks from a store; give --store DIR");
    if (config->fail_above_points >= 100 && !config->is_absolute)
        return NB_FAIL(error, "a share cannot grow by that much; give --fail-above a number below "
                              "100, or add --absolute");
    if (nb_types_count(config->query.types) > 1)
        return NB_FAIL(error, "diff compares one type; give --type once");
    if (config->report.timed_count > 0)
        return NB_FAIL(error, "diff cannot write '%.200s'; end its name in .svg or .html",
                       config->report.timed_outputs[0].path);
    for (const struct nb_output *it = config->report.outputs;
         it < config->report.outputs + config->report.output_count; it++) {
        if (strcmp(it->format->ending, ".svg") != 0 && strcmp(it->format->ending, ".html") != 0)
            return NB_FAIL(error, "diff cannot write '%.200s'; end its name in .svg or .html",
                           it->path);
    }
    config->report.top |= config->report.output_count == 0;
    config->query.types += config->query.types == 0; /* the default is CPU time, which is bit 0 */
    return finish_side(parser, &config->sides[0], error) &&
           finish_side(parser, &config->sides[1], error);
}
