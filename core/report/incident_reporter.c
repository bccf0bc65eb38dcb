#include "report/incident_reporter.h"

#include "base/log.h"
#include "base/text.h"
#include "control/control_socket.h"
#include "incident/describe.h"
#include "incident/reset.h"
#include "os/clock.h"

#include <errno.h>

/* ---- Stacks ---- */

/* Builds a profile whose one sample has the stack. */
static bool name_stack(struct nb_sink_context *context, const struct nb_window *window,
                       struct nb_stack_ref ref)
{
    const struct nb_sample_range all = {0, 1};
    struct nb_symbolizer *symbolizer = &context->symbolizer;
    struct nb_window_sample sample = {{0}, ref.stack, ref.origin};
    struct nb_window view = *window;
    view.samples = &sample;
    view.count = 1;
    memset(view.totals, 0, sizeof(view.totals));
    for (int tries = 2; tries > 0; tries--) {
        if (nb_symbolizer_resolve(symbolizer, &view, all, NB_DETAIL_NAME | NB_DETAIL_BUILD_ID) &&
            nb_profile_build(&context->profile, &view, all, symbolizer->named))
            return true;
        nb_string_table_clear(&symbolizer->string_table);
    }
    return false;
}

static struct nb_incident_frame frame_of(const struct nb_string_table *strings,
                                         struct nb_function function)
{
    const struct nb_code_file *file = nb_string_table_file(strings, function.file);
    const char *name = nb_string_table_at(strings, function.name);
    const bool lacks_name =
        nb_text_is_address_in(name, nb_string_table_at(strings, file->name), &(uint64_t){0});
    return (struct nb_incident_frame){name, lacks_name ? nb_string_table_at(strings, file->build_id)
                                                       : ""};
}

static void put_stack(struct nb_sink_context *context, const struct nb_window *window,
                      struct nb_stack_ref ref, struct nb_writer *out)
{
    const struct nb_profile *profile = &context->profile;
    if (!name_stack(context, window, ref)) {
        nb_incident_put_frame((struct nb_incident_frame){nb_frame_mark_name(NB_FRAME_DROPPED), ""},
                              out);
        return;
    }
    for (uint16_t id = profile->samples[0].stack; id != NB_ROOT;
         id = nb_profile_node(profile, id)->parent) {
        const struct nb_function function =
            nb_profile_location(profile, nb_profile_node(profile, id)->item)->function;
        if (function.kind == NB_FUNCTION_GROUP ||
            !nb_incident_put_frame(frame_of(profile->string_table, function), out))
            break;
    }
}

/* ---- One incident ---- */

/* The standard output may belong to a profile, or to the terminal view. */
static void print(struct nb_sink_context *context, const struct nb_incident *incident,
                  bool is_repeat)
{
    char text[NB_SUMMARY_SIZE];
    const struct nb_report_config *config = context->config;
    if (context->incident_log->store || nb_report_has_tui(config)) {
        if (!is_repeat)
            nb_log("incident %u, %s: %s", incident->id, nb_incident_kind_name(incident->kind),
                   nb_incident_summary(incident, NB_NO_NAMER, text));
        return;
    }
    struct nb_writer *writer = nb_report_writes_stdout(config)
                                   ? nb_output_file_open_stderr(&context->file)
                                   : nb_output_file_open_stdout(&context->file);
    if (is_repeat)
        nb_writer_format(writer, "incident %u has now happened %u times\n", incident->id,
                         incident->state.count);
    else
        nb_incident_write_text(incident, NB_NO_NAMER, writer);
    nb_output_file_commit_or_log(&context->file, false);
}

static void record(struct nb_incident_reporter *reporter, const struct nb_queued_incident *queued,
                   const struct nb_window *window)
{
    struct nb_incident_log *log = reporter->context->incident_log;
    struct nb_incident incident;
    char text[NB_SUMMARY_SIZE];
    const int cause = !log->store || nb_incident_log_attach(log) ? 0 : errno;
    struct nb_writer out = nb_incident_log_writer(log);
    nb_incident_begin(&queued->incident, &out);
    if (window && queued->stack.origin != NB_ROOT)
        put_stack(reporter->context, window, queued->stack, &out);
    nb_incident_end(&out);

    const enum nb_log_result result =
        nb_incident_log_add(log, out.size, &incident, nb_clock_now_ns());
    if (result == NB_NOT_LOGGED) {
        const char *reason = strerror(cause ? cause : errno);
        nb_reply_line(queued->client_fd, false,
                      "cannot write to the store: %s; see the agent's log", reason);
        if (!reporter->is_failing)
            nb_log("cannot write an incident to the store: %s; it was: %s", reason,
                   nb_incident_summary(&incident, NB_NO_NAMER, text));
    } else if (result == NB_LOGGED) {
        print(reporter->context, &incident, false);
        nb_reply_line(queued->client_fd, true, "incident %u", incident.id);
    }
    reporter->is_failing = result == NB_NOT_LOGGED;
}

/* ---- A run ---- */

void nb_incident_reporter_start(struct nb_incident_reporter *reporter)
{
    struct nb_incident_log *log = reporter->context->incident_log;
    struct nb_queued_incident reset = {.stack.origin = NB_ROOT, .client_fd = -1};
    if (!log->store || reporter->has_noted_start || !nb_incident_log_attach(log))
        return;
    if (nb_reset_find(log, &reset.incident)) {
        record(reporter, &reset, NULL);
        if (reporter->is_failing)
            return;
    }
    reporter->has_noted_start = nb_reset_note_start(log, nb_clock_now_ns());
}

void nb_incident_reporter_take(struct nb_incident_reporter *reporter, const struct nb_job *job)
{
    nb_incident_reporter_start(reporter);
    for (uint32_t place = job->first_incident; place != job->end_incident; place++) {
        struct nb_queued_incident *queued = nb_incident_queue_at(job->incidents, place);
        queued->incident.boot = nb_boot_current();
        queued->incident.state.last_ms = nb_incident_wall_ms(&queued->incident);
        record(reporter, queued, job->window);
    }
}

uint64_t nb_incident_reporter_step(struct nb_incident_reporter *reporter, uint64_t now_ns)
{
    struct nb_incident_log *log = reporter->context->incident_log;
    for (struct nb_incident incident; nb_incident_log_next_repeated(log, now_ns, &incident);)
        print(reporter->context, &incident, true);
    return log->repeats_due_ns;
}

void nb_incident_reporter_finish(struct nb_incident_reporter *reporter)
{
    nb_incident_reporter_step(reporter, NB_NEVER);
    if (reporter->has_noted_start)
        nb_reset_note_stop(reporter->context->incident_log);
}
