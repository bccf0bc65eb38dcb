/* Encodes a profile as an OTLP Profiles request, in the one shape that Pyroscope, devfiler and
 * Parca all accept: a resource for each service, and CPU time as timestamps without values. A total
 * is one value, at the end of its window. A location is a named function, or an ELF address in a
 * mapping that carries the file's ids. All the memory is the caller's. */
#pragma once

#include "base/writer.h"
#include "otlp/dictionary.h"
#include "profile/label.h"

#define NB_OTLP_METHOD                                                                             \
    "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
#define NB_OTLP_PATH "/v1development/profiles"

enum nb_otlp_version {
    NB_OTLP_1_10,
    NB_OTLP_1_9,
};

struct nb_otlp_request {
    struct nb_profile *profile;
    struct nb_dictionary *dictionary;
    enum nb_otlp_version version;
    uint64_t start_ns; /* the profile's start, as Unix time */
    uint64_t period_ns, heap_period_bytes;
    const struct nb_label *labels; /* for every resource, besides service.name */
    size_t label_count;
    uint8_t id[16]; /* each partition's profile id differs from this in the first four bytes */

    /* Send a coarse CPU profile's counts as values. By default one timestamp is repeated for each
     * sample, which costs nothing once compressed, and is what devfiler counts. */
    bool counts_by_value;
};

/* False if the dictionary is too small, the output fails, or the message passes `limit_bytes`. */
NB_MUST_CHECK bool nb_otlp_encode(const struct nb_otlp_request *request, struct nb_writer *output,
                                  size_t limit_bytes);
