/* OTLP Profiles messages, in the one shape that Pyroscope, devfiler and Parca all accept: a
 * resource for each service, timestamps without values, and one named location for each function.
 */
#pragma once

#include "profile/profile.h"

#define NB_OTLP_METHOD                                                                             \
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"

struct nb_label {
    const char *key, *value; /* as text */
};

struct nb_otlp_request {
    const struct nb_profile *profile;
    uint64_t window_start_ns; /* as Unix time */
    uint64_t period_ns;
    const struct nb_label *labels; /* for every resource, beside service.name */
    size_t label_count;
    uint8_t id[16]; /* random; each partition's id is made from it */
};

struct nb_otlp_output {
    bool (*write)(void *context, const uint8_t *bytes, size_t size);
    void *context;
    size_t limit_bytes;
};

/* False if the output refuses a write, or the message passes its limit. */
NB_MUST_CHECK bool nb_otlp_encode(const struct nb_otlp_request *request,
                                  struct nb_otlp_output output);

struct nb_otlp_response {
    int64_t rejected_profiles;
    char reason[160]; /* the receiver's bytes, cut to fit */
};

NB_MUST_CHECK bool nb_otlp_decode(const uint8_t *bytes, size_t size,
                                  struct nb_otlp_response *response);
