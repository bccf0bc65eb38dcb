#include "agent/requests.h"

#include "base/log.h"
#include "base/text.h"
#include "os/clock.h"

#include <stdio.h>

static struct nb_watch *watch_with_incidents(const struct nb_pipeline *pipeline)
{
    struct nb_watch *watch = NB_WATCH_OF(&pipeline->collector);
    return watch && watch->queue ? watch : NULL;
}

bool nb_requests_can_be_taken(struct nb_pipeline *pipeline)
{
    const struct nb_watch *watch = watch_with_incidents(pipeline);
    return nb_reporter_takes_status(&pipeline->reporter) &&
           !(watch && nb_incident_queue_is_full(watch->queue));
}

/* The reporter replies, once the mark is on flash. */
static void mark(struct nb_pipeline *pipeline, int client, const char *text, uint64_t now_ns)
{
    const struct nb_watch *watch = watch_with_incidents(pipeline);
    struct nb_queued_incident *entry =
        watch ? nb_incident_queue_add(watch->queue, NB_INCIDENT_MARK, now_ns) : NULL;
    if (!entry) {
        nb_reply_line(client, false,
                      "the agent records no incidents; start it with --store, or with --incidents");
        return;
    }
    nb_text_clean(text, strlen(text), entry->incident.text, sizeof(entry->incident.text));
    entry->client_fd = client;
    nb_pipeline_update_reporter(pipeline, now_ns);
}

static void reload(struct nb_pipeline *pipeline, struct nb_schedule *schedule, int client,
                   uint64_t now_ns)
{
    const struct nb_agent_config *config = pipeline->setup.config;
    const bool has_store = nb_report_has_store(config->report);
    struct nb_watch *watch = watch_with_incidents(pipeline);
    const unsigned abilities = NB_RELOADS_ALWAYS | (has_store ? NB_RELOADS_WITH_STORE : 0) |
                               (watch ? NB_RELOADS_WITH_INCIDENTS : 0);
    struct nb_reloaded settings;
    struct nb_error error;
    const bool is_read = config->reload(config->reload_context, abilities, &settings, &error) &&
                         (!NB_WITH_STORE || !watch ||
                          nb_trigger_watch_set(&watch->triggers, &settings.triggers, &error));
    char text[NB_ERROR_SIZE + 64];
    if (is_read) {
        pipeline->frequency_hz = has_store ? settings.frequency_hz : pipeline->frequency_hz;
        nb_schedule_set_interval(schedule, settings.flush_interval_ms, now_ns);
        nb_reporter_reread_secrets(&pipeline->reporter);
        nb_pipeline_step(pipeline, nb_clock_now_ns(), false, false);
        snprintf(text, sizeof(text), "the settings have been reloaded%s%s",
                 settings.unapplied[0] ? "; a restart is needed for: " : "", settings.unapplied);
    } else {
        snprintf(text, sizeof(text), "%s; the old settings stay in force", error.message);
    }
    nb_log("%s", text);
    nb_reply_line(client, is_read, "%s", text);
}

static void put_patterns(struct nb_writer *writer, char letter, const char *const *patterns)
{
    for (; *patterns; patterns++)
        nb_writer_format(writer, "%c%.200s\n", letter, *patterns);
}

/* The reply's first line is "SKIPS_IDLE PID HAS_DESCENDANTS FAMILY_ID", a space, and the path of
 * any cgroup. Each further line has a letter and a value: p for a pid, n for --name, and x for
 * --exclude. */
static void describe_target(const struct nb_pipeline *pipeline, int client)
{
    const struct nb_selection *selection = &pipeline->setup.config->collect->selection;
    const struct nb_sampler *sampler = &pipeline->collector.sampler;
    const struct nb_target *target = &sampler->config.target;
    struct nb_reply reply;
    struct nb_writer *writer = nb_reply_begin(&reply, client, true);
    nb_writer_format(writer, "%d %u %d %u ", target->skip_idle, target->pid,
                     target->scope == NB_SCOPE_FAMILY,
                     sampler->bpf_failure ? 0 : sampler->programs.family_id);
    nb_writer_text(writer, target->scope == NB_SCOPE_CGROUP ? target->cgroup_path : "");
    nb_writer_text(writer, "\n");
    for (size_t i = 1; i < target->process_count; i++)
        nb_writer_format(writer, "p%u\n", target->processes[i].pid);
    put_patterns(writer, 'n', selection->names);
    put_patterns(writer, 'x', selection->excluded);
    nb_reply_end(&reply);
}

void nb_requests_take(struct nb_control *control, struct nb_pipeline *pipeline,
                      struct nb_schedule *schedule, uint64_t now_ns)
{
    char request[NB_REQUEST_SIZE];
    char *rest = request;
    const int client = nb_requests_can_be_taken(pipeline) ? nb_control_next(control, request) : -1;
    if (client < 0)
        return;
    const char *word = strsep(&rest, " ");
    if (strcmp(word, NB_REQUEST_STATUS) == 0 || strcmp(word, NB_REQUEST_STATS) == 0) {
        nb_pipeline_update_reporter(pipeline, now_ns);
        nb_reporter_send_status(&pipeline->reporter, client, strcmp(word, NB_REQUEST_STATS) == 0);
    } else if (strcmp(word, NB_REQUEST_MARK) == 0 && rest) {
        mark(pipeline, client, rest, now_ns);
    } else if (strcmp(word, NB_REQUEST_RELOAD) == 0) {
        reload(pipeline, schedule, client, now_ns);
    } else if (strcmp(word, NB_REQUEST_TARGET) == 0) {
        describe_target(pipeline, client);
    } else {
        nb_reply_line(client, false,
                      "the agent does not know that request; restart it, as it may be older");
    }
}
