/* Encodes an incident as a request of OTLP Logs, with one record. All the memory is the caller's.
 */
#pragma once

#include "incident/incident.h"

#define NB_OTLP_LOGS_METHOD "/opentelemetry.proto.collector.logs.v1.LogsService/Export"
#define NB_OTLP_LOGS_PATH "/v1/logs"

struct nb_otlp_log {
    const struct nb_incident *incident;
    const struct nb_label *labels; /* of the resource, besides service.name */
    size_t label_count;
    uint64_t now_ms; /* Unix time */
};

/* The writer tells of a failure. */
void nb_otlp_encode_log(const struct nb_otlp_log *log, struct nb_writer *output);
