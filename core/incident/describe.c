#include "incident/describe.h"

#include "base/timestamp.h"
#include "render/formats.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#define FRAMES_IN_ABORT 8

const char *nb_signal_name(uint32_t number)
{
    static const char *const names[] = {
        [SIGILL] = "SIGILL", [SIGTRAP] = "SIGTRAP", [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",
        [SIGFPE] = "SIGFPE", [SIGKILL] = "SIGKILL", [SIGSEGV] = "SIGSEGV", [SIGSYS] = "SIGSYS"};
    return number < NB_COUNT(names) && names[number] ? names[number] : "";
}

static const char *name_of(struct nb_incident_frame frame, struct nb_frame_namer namer,
                           char name[NB_NAME_SIZE])
{
    return frame.build_id[0] && namer.name && namer.name(namer.context, frame, name) ? name
                                                                                     : frame.name;
}

static const char *size_text(uint64_t bytes, char text[NB_AMOUNT_SIZE])
{
    return nb_render_amount(NB_TYPE_RSS, bytes, text);
}

/* ---- For people ---- */

static void write_process(struct nb_writer *writer, const char *name, uint32_t pid)
{
    nb_writer_format(writer, "%s (%u)", name[0] ? name : "a process", pid);
}

static void write_amount(struct nb_writer *writer, const struct nb_culprits *culprits, size_t place)
{
    char text[NB_AMOUNT_SIZE];
    const uint32_t amount = culprits->of[place].amount;
    if (culprits->measure == NB_BY_CPU_PERCENT)
        nb_writer_format(writer, "%u%% of a CPU", amount);
    else
        nb_writer_format(writer, "%s %s", size_text((uint64_t)amount * NB_KIB, text),
                         culprits->measure == NB_BY_RESIDENT_KIB ? "resident" : "read or written");
}

static bool only_reports_failure(const char *name)
{
    static const char *const functions[] = {
        "abort",          "__assert_fail", "__assert_fail_base", "__libc_message",
        "__fortify_fail", "__chk_fail",    "__stack_chk_fail",   "malloc_printerr"};
    const size_t length = strcspn(name, "."); /* as in abort.cold */
    for (size_t i = 0; i < NB_COUNT(functions); i++) {
        if (strlen(functions[i]) == length && memcmp(name, functions[i], length) == 0)
            return true;
    }
    return false;
}

/* Finds the leaf; or the caller of a bad pointer, of abort, or of a failed check of the C
 * library's. Returns whether the process has aborted. */
static bool find_place_of_death(struct nb_cursor stack, struct nb_frame_namer namer,
                                struct nb_incident_frame *place)
{
    char text[NB_NAME_SIZE];
    struct nb_incident_frame frame;
    bool has_aborted = false;
    bool takes_next = true;
    for (int i = 0; i < FRAMES_IN_ABORT && nb_incident_next_frame(&stack, &frame); i++) {
        const char *name = name_of(frame, namer, text);
        if (takes_next && (i == 0 || strcmp(name, nb_frame_mark_name(NB_FRAME_TRUNCATED)) != 0))
            *place = frame;
        takes_next = only_reports_failure(name);
        has_aborted |= takes_next;
        takes_next |= i == 0 && strcmp(name, nb_frame_mark_name(NB_FRAME_UNKNOWN)) == 0;
    }
    return has_aborted;
}

static void write_death(struct nb_writer *writer, const struct nb_incident *incident,
                        struct nb_frame_namer namer)
{
    char text[NB_NAME_SIZE];
    struct nb_incident_frame place = {0};
    const bool has_aborted = find_place_of_death(incident->stack, namer, &place);
    write_process(writer, incident->process, incident->pid);
    if (incident->kind == NB_INCIDENT_CRASH)
        nb_writer_format(writer, " died of %s", nb_signal_name(incident->signal));
    else
        nb_writer_text(writer, " was killed for lack of memory");
    if (incident->resident_bytes > 0)
        nb_writer_format(writer, ", with %s resident", size_text(incident->resident_bytes, text));
    if (incident->origin == NB_SIGNAL_FAULT)
        nb_writer_format(writer, " at 0x%" PRIx64, incident->origin_value);
    else if (incident->origin == NB_SIGNAL_SENT && incident->origin_value != incident->pid &&
             !has_aborted)
        nb_writer_format(writer, " from process %" PRIu64, incident->origin_value);
    if (place.name) {
        nb_writer_text(writer, ", in ");
        nb_writer_text(writer, name_of(place, namer, text));
    }
}

const char *nb_incident_summary(const struct nb_incident *incident, struct nb_frame_namer namer,
                                char text[NB_SUMMARY_SIZE])
{
    struct nb_writer writer = nb_writer_over(text, NB_SUMMARY_SIZE - 1);
    if (incident->kind == NB_INCIDENT_CRASH || incident->kind == NB_INCIDENT_OOM) {
        write_death(&writer, incident, namer);
    } else if (incident->kind == NB_INCIDENT_RESET) {
        nb_writer_text(&writer,
                       "recording ended here with no clean stop, and the device has booted since");
    } else {
        nb_writer_text(&writer, incident->text);
        for (size_t i = 0; i < incident->culprits.count; i++) {
            if (incident->culprits.of[i].pid != incident->pid)
                continue;
            nb_writer_text(&writer, ": ");
            write_process(&writer, incident->culprits.of[i].name, incident->pid);
            nb_writer_text(&writer, " had ");
            write_amount(&writer, &incident->culprits, i);
        }
    }
    text[writer.size] = '\0';
    return text;
}

static void write_field(struct nb_writer *writer, const char *label, const char *text)
{
    if (text[0] == '\0')
        return;
    nb_writer_format(writer, "  %-9s ", label);
    nb_writer_text(writer, text);
    nb_writer_text(writer, "\n");
}

void nb_incident_write_stack(const struct nb_incident *incident, struct nb_frame_namer namer,
                             const char *indent, struct nb_writer *writer)
{
    char name[NB_NAME_SIZE];
    struct nb_cursor stack = incident->stack;
    for (struct nb_incident_frame frame; nb_incident_next_frame(&stack, &frame);) {
        nb_writer_text(writer, indent);
        nb_writer_text(writer, name_of(frame, namer, name));
        nb_writer_text(writer, "\n");
    }
}

void nb_incident_write_culprits(const struct nb_incident *incident, const char *indent,
                                struct nb_writer *writer)
{
    const struct nb_culprits *culprits = &incident->culprits;
    for (size_t i = 0; i < culprits->count; i++) {
        nb_writer_text(writer, indent);
        write_process(writer, culprits->of[i].name, culprits->of[i].pid);
        nb_writer_text(writer, ": ");
        write_amount(writer, culprits, i);
        nb_writer_text(writer, "\n");
    }
}

void nb_incident_write_text(const struct nb_incident *incident, struct nb_frame_namer namer,
                            struct nb_writer *writer)
{
    char text[NB_SUMMARY_SIZE];
    const struct nb_culprits *culprits = &incident->culprits;
    nb_writer_format(writer, "incident %u, %s: ", incident->id,
                     nb_incident_kind_name(incident->kind));
    nb_writer_text(writer, nb_incident_summary(incident, namer, text));
    nb_writer_text(writer, "\n");
    write_field(writer, "time", nb_timestamp_text(nb_incident_wall_ms(incident)).text);
    if (incident->state.count > 1)
        nb_writer_format(writer, "  %-9s %u, the last at %s\n", "count", incident->state.count,
                         nb_timestamp_text(incident->state.last_ms).text);
    write_field(writer, "service", incident->service);
    if (incident->tid != 0)
        nb_writer_format(writer, "  %-9s %s (%u)\n", "thread", incident->thread, incident->tid);
    if (incident->kind == NB_INCIDENT_CRASH || incident->kind == NB_INCIDENT_OOM)
        write_field(writer, "note", incident->text);
    nb_writer_text(writer, culprits->count > 0 ? "  processes, largest first:\n" : "");
    nb_incident_write_culprits(incident, "    ", writer);
    nb_writer_text(writer,
                   nb_cursor_left(&incident->stack) > 0 ? "  stack, innermost first:\n" : "");
    nb_incident_write_stack(incident, namer, "    ", writer);
}

/* ---- As JSON. Every key is always there, and is null where it does not apply. ---- */

static void json_text(struct nb_writer *writer, const char *key, const char *text)
{
    nb_writer_format(writer, ",\"%s\":%s", key, text[0] ? "" : "null");
    if (text[0])
        nb_render_json_text(writer, text, "");
}

static void json_number(struct nb_writer *writer, const char *key, bool applies, uint64_t number)
{
    if (applies)
        nb_writer_format(writer, ",\"%s\":%" PRIu64, key, number);
    else
        json_text(writer, key, "");
}

static void json_culprits(struct nb_writer *writer, const struct nb_culprits *culprits)
{
    const bool is_percent = culprits->measure == NB_BY_CPU_PERCENT;
    nb_writer_text(writer, ",\"processes\":[");
    for (const struct nb_culprit *it = culprits->of; it < culprits->of + culprits->count; it++) {
        nb_writer_format(writer, "%s{\"pid\":%u", it > culprits->of ? "," : "", it->pid);
        json_text(writer, "name", it->name);
        json_number(writer, "value", true, (uint64_t)it->amount * (is_percent ? 1 : NB_KIB));
        json_text(writer, "unit", is_percent ? "percent" : "bytes");
        nb_writer_text(writer, "}");
    }
    nb_writer_text(writer, "]");
}

static void json_stack(struct nb_writer *writer, struct nb_cursor stack,
                       struct nb_frame_namer namer)
{
    char name[NB_NAME_SIZE];
    struct nb_incident_frame frames[NB_FRAME_LIMIT];
    size_t depth = 0;
    while (depth < NB_COUNT(frames) && nb_incident_next_frame(&stack, &frames[depth]))
        depth++;
    nb_writer_text(writer, ",\"stack\":[");
    while (depth-- > 0) {
        nb_render_json_text(writer, name_of(frames[depth], namer, name), "");
        nb_writer_text(writer, depth > 0 ? "," : "");
    }
    nb_writer_text(writer, "]");
}

void nb_incident_write_json(const struct nb_incident *incident, struct nb_frame_namer namer,
                            struct nb_writer *writer)
{
    char text[NB_SUMMARY_SIZE];
    const bool repeats = incident->state.count > 1;
    const uint64_t time_ms = nb_incident_wall_ms(incident);
    nb_writer_format(writer, "{\"id\":%u", incident->id);
    json_text(writer, "time", nb_timestamp_text(time_ms).text);
    json_number(writer, "time_ms", true, time_ms);
    json_text(writer, "kind", nb_incident_kind_name(incident->kind));
    json_number(writer, "count", true, incident->state.count);
    json_text(writer, "last_time",
              nb_timestamp_text(repeats ? incident->state.last_ms : time_ms).text);
    json_text(writer, "summary", nb_incident_summary(incident, namer, text));
    json_text(writer, "service", incident->service);
    json_number(writer, "pid", incident->pid != 0, incident->pid);
    json_text(writer, "process", incident->process);
    json_number(writer, "tid", incident->tid != 0, incident->tid);
    json_text(writer, "thread", incident->thread);
    json_text(writer, "signal", nb_signal_name(incident->signal));
    snprintf(text, sizeof(text), "0x%" PRIx64, incident->origin_value);
    json_text(writer, "address", incident->origin == NB_SIGNAL_FAULT ? text : "");
    json_number(writer, "sender", incident->origin == NB_SIGNAL_SENT, incident->origin_value);
    json_number(writer, "rss", incident->resident_bytes > 0, incident->resident_bytes);
    json_text(writer, "text", incident->text);
    json_culprits(writer, &incident->culprits);
    json_stack(writer, incident->stack, namer);
    nb_writer_text(writer, "}");
}
