#include "otlp/logs.h"

#include "base/protobuf.h"
#include "incident/describe.h"

#include <inttypes.h>
#include <stdio.h>

/* The numbers of the protocol's fields, by message. */
enum {
    REQUEST_RESOURCE_LOGS = 1,
    LOGS_RESOURCE = 1,
    LOGS_SCOPE_LOGS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_LOGS_SCOPE = 1,
    SCOPE_LOGS_RECORDS = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    RECORD_TIME = 1,
    RECORD_SEVERITY = 2,
    RECORD_SEVERITY_TEXT = 3,
    RECORD_BODY = 5,
    RECORD_ATTRIBUTES = 6,
    RECORD_OBSERVED_TIME = 11,
    RECORD_EVENT_NAME = 12,
    ATTRIBUTE_KEY = 1,
    ATTRIBUTE_VALUE = 2,
    VALUE_TEXT = 1,
    VALUE_NUMBER = 3,
};

enum {
    SEVERITY_INFO = 9,
    SEVERITY_WARN = 13,
    SEVERITY_ERROR = 17,
};

/* Its value is the lines that `write` gives, if that is set; or else `text`; or else `number`. */
struct attribute {
    const char *key;
    const char *text;
    uint64_t number;
    void (*write)(const struct nb_incident *incident, struct nb_writer *writer);
    const struct nb_incident *incident;
};

static bool pass_on(void *stream, const void *bytes, size_t size)
{
    return pb_write(stream, bytes, size);
}

static void put_lines(pb_ostream_t *stream, const void *message)
{
    const struct attribute *attribute = message;
    char buffer[256];
    struct nb_writer writer = nb_writer_to(pass_on, stream, buffer, sizeof(buffer));
    attribute->write(attribute->incident, &writer);
    nb_writer_flush(&writer);
}

static void put_value(pb_ostream_t *stream, const void *message)
{
    const struct attribute *attribute = message;
    if (attribute->write)
        nb_protobuf_message(stream, VALUE_TEXT, put_lines, attribute);
    else if (attribute->text)
        nb_protobuf_text(stream, VALUE_TEXT, attribute->text);
    else
        nb_protobuf_number(stream, VALUE_NUMBER, attribute->number);
}

static void put_attribute(pb_ostream_t *stream, const void *message)
{
    nb_protobuf_text(stream, ATTRIBUTE_KEY, ((const struct attribute *)message)->key);
    nb_protobuf_message(stream, ATTRIBUTE_VALUE, put_value, message);
}

static void put_time(pb_ostream_t *stream, uint32_t field, uint64_t time_ms)
{
    pb_encode_tag(stream, PB_WT_64BIT, field);
    pb_encode_fixed64(stream, &(uint64_t){time_ms * NB_NS_PER_MS});
}

static void write_stack(const struct nb_incident *incident, struct nb_writer *writer)
{
    nb_incident_write_stack(incident, NB_NO_NAMER, "", writer);
}

static void write_culprits(const struct nb_incident *incident, struct nb_writer *writer)
{
    nb_incident_write_culprits(incident, "", writer);
}

/* An attribute that has no value is left out. */
static void put_record_attributes(pb_ostream_t *stream, const struct nb_incident *it)
{
    char address[24] = "";
    if (it->origin == NB_SIGNAL_FAULT)
        snprintf(address, sizeof(address), "0x%" PRIx64, it->origin_value);
    const struct attribute attributes[] = {
        {"nanobee.incident.id", .number = it->id},
        {"nanobee.incident.kind", .text = nb_incident_kind_name(it->kind)},
        {"nanobee.incident.count", .number = it->state.count},
        {"nanobee.incident.signal", .text = nb_signal_name(it->signal)},
        {"nanobee.incident.address", .text = address},
        {"nanobee.incident.sender", .number = it->origin == NB_SIGNAL_SENT ? it->origin_value : 0},
        {"nanobee.incident.rss", .number = it->resident_bytes},
        {"nanobee.incident.processes", .write = it->culprits.count ? write_culprits : NULL, it},
        {"process.pid", .number = it->pid},
        {"thread.id", .number = it->tid},
        {"thread.name", .text = it->thread},
        {"exception.stacktrace", .write = nb_cursor_left(&it->stack) ? write_stack : NULL, it},
    };
    for (const struct attribute *at = attributes; at < attributes + NB_COUNT(attributes); at++) {
        if (at->write || (at->text ? at->text[0] != '\0' : at->number != 0))
            nb_protobuf_message(stream, RECORD_ATTRIBUTES, put_attribute, at);
    }
}

static void put_record(pb_ostream_t *stream, const void *message)
{
    const struct nb_otlp_log *log = message;
    const struct nb_incident *incident = log->incident;
    const bool is_error = incident->kind <= NB_INCIDENT_RESET;
    const bool is_mark = incident->kind == NB_INCIDENT_MARK;
    char text[NB_SUMMARY_SIZE];
    put_time(stream, RECORD_TIME,
             incident->state.count > 1 ? incident->state.last_ms : nb_incident_wall_ms(incident));
    nb_protobuf_number(stream, RECORD_SEVERITY,
                       is_error  ? SEVERITY_ERROR
                       : is_mark ? SEVERITY_INFO
                                 : SEVERITY_WARN);
    nb_protobuf_text(stream, RECORD_SEVERITY_TEXT, is_error ? "ERROR" : is_mark ? "INFO" : "WARN");
    nb_protobuf_message(
        stream, RECORD_BODY, put_value,
        &(struct attribute){.text = nb_incident_summary(incident, NB_NO_NAMER, text)});
    put_record_attributes(stream, incident);
    put_time(stream, RECORD_OBSERVED_TIME, log->now_ms);
    nb_protobuf_text(stream, RECORD_EVENT_NAME, "nanobee.incident");
}

static void put_scope(pb_ostream_t *stream, const void *message)
{
    (void)message;
    nb_protobuf_text(stream, SCOPE_NAME, "nanobee");
    nb_protobuf_text(stream, SCOPE_VERSION, NB_VERSION);
}

static void put_scope_logs(pb_ostream_t *stream, const void *log)
{
    nb_protobuf_message(stream, SCOPE_LOGS_SCOPE, put_scope, NULL);
    nb_protobuf_message(stream, SCOPE_LOGS_RECORDS, put_record, log);
}

static void put_resource(pb_ostream_t *stream, const void *message)
{
    const struct nb_otlp_log *log = message;
    const char *service = log->incident->service;
    nb_protobuf_message(
        stream, RESOURCE_ATTRIBUTES, put_attribute,
        &(struct attribute){"service.name", .text = service[0] ? service : "nanobee"});
    for (size_t i = 0; i < log->label_count; i++)
        nb_protobuf_message(stream, RESOURCE_ATTRIBUTES, put_attribute,
                            &(struct attribute){log->labels[i].key, .text = log->labels[i].value});
}

static void put_resource_logs(pb_ostream_t *stream, const void *log)
{
    nb_protobuf_message(stream, LOGS_RESOURCE, put_resource, log);
    nb_protobuf_message(stream, LOGS_SCOPE_LOGS, put_scope_logs, log);
}

void nb_otlp_encode_log(const struct nb_otlp_log *log, struct nb_writer *output)
{
    pb_ostream_t stream = nb_protobuf_stream(output, SIZE_MAX);
    nb_protobuf_message(&stream, REQUEST_RESOURCE_LOGS, put_resource_logs, log);
}
