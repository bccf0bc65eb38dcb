/* The options of incidents, and what follows from them. */
#include "options/option.h"

bool nb_set_trigger(const struct nb_setting *s)
{
    struct nb_triggers *triggers = &s->config->collect.triggers;
    if (triggers->count == NB_TRIGGER_LIMIT)
        return NB_FAIL(s->error, "too many triggers; give at most %d", NB_TRIGGER_LIMIT);
    struct nb_trigger *trigger = &triggers->of[triggers->count++];
    return !NB_WITH_STORE || nb_trigger_parse(s->text, trigger, s->error);
}

bool nb_parser_validate_incidents(struct nb_parser *parser, struct nb_error *error)
{
    const struct nb_collect_config *collect = &parser->config->collect;
    struct nb_report_config *report = &parser->config->report;
    const char *user = collect->triggers.count > 0 ? "--trigger"
                       : report->exports_incidents ? "--otlp-incidents"
                                                   : NULL;
    if (user && parser->has_incidents && report->incidents == NB_INCIDENTS_OFF)
        return NB_FAIL(
            error, "%s needs incidents, which are turned off; leave out --incidents=false", user);
    if (user || !parser->has_incidents)
        report->incidents = user                 ? NB_INCIDENTS_ON
                            : report->store.path ? NB_INCIDENTS_IF_ROOM
                                                 : NB_INCIDENTS_OFF;
    if (!NB_WITH_STORE && report->incidents == NB_INCIDENTS_ON)
        return NB_FAIL(error, "this build records no incidents; build with -DNANOBEE_STORE=ON");
    if ((report->exports_incidents || report->exports_rss) && !report->exports)
        return NB_FAIL(error, "--otlp-%s needs a receiver; give --otlp-endpoint",
                       report->exports_rss ? "rss" : "incidents");
    for (uint32_t i = 0; i < collect->triggers.count; i++) {
        if (collect->triggers.of[i].metric == NB_METRIC_CPU && collect->tracing.skips_cpu)
            return NB_FAIL(error, "--trigger: '%s' needs CPU samples; give --on-cpu",
                           collect->triggers.of[i].text);
    }
    return !report->exports_rss || report->store.path ||
           NB_FAIL(error, "--otlp-rss sends what the store records; give --store");
}
