/* The settings for export: what is sent where, and how. The strings are borrowed. */
#pragma once

#include "net/endpoint.h"
#include "net/protocol/grpc.h"
#include "otlp/request.h"
#include "upload/config.h"

#define NB_HEADER_LIMIT NB_GRPC_HEADER_LIMIT
#define NB_HEADER_BYTES_LIMIT 2800 /* for all the names and values together */

enum nb_protocol {
    NB_PROTOCOL_GRPC,
    NB_PROTOCOL_HTTP,
};

enum nb_compression {
    NB_COMPRESSION_GZIP,
    NB_COMPRESSION_ZSTD,
    NB_COMPRESSION_NONE,
};

struct nb_export_config {
    struct nb_route receiver;
    enum nb_protocol protocol;
    enum nb_compression compression;
    enum nb_otlp_version version;
    bool maps_whole_space, calls_heap_space; /* as in nb_dictionary */
    uint32_t attributes; /* the task attributes to send, as a mask of nb_attribute */
    bool sends_host_id;
    uint32_t timeout_ms;
    const char *headers[2 * NB_HEADER_LIMIT + 1]; /* names and values in turn, and then NULL */
    struct nb_secret_reader header_reader;
    bool has_header_from_file;

    struct nb_upload_config upload;

    uint64_t budget_bytes; /* the data budget for each period; 0 for no limit */
    uint64_t budget_period_ms;
    uint64_t replay_bytes, replay_period_ms; /* the rate limit for a store's backlog */
};

/* Returns the name of the HTTP content coding, or NULL for no compression. */
static inline const char *nb_compression_name(enum nb_compression compression)
{
    return compression == NB_COMPRESSION_ZSTD   ? "zstd"
           : compression == NB_COMPRESSION_GZIP ? "gzip"
                                                : NULL;
}
