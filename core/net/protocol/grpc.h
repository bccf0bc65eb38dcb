/* Encodes one unary gRPC call on an nb_h2, and collects the reply in the caller's struct. */
#pragma once

#include "base/error.h"
#include "net/protocol/http2.h"

/* The bytes before each message: a compression flag and a 32-bit length. */
#define NB_GRPC_PREFIX_SIZE 5

#define NB_GRPC_REPLY_LIMIT 4096

#define NB_GRPC_HEADER_LIMIT 16

enum nb_grpc_status {
    NB_GRPC_OK = 0,
    NB_GRPC_CANCELLED = 1,
    NB_GRPC_UNKNOWN = 2,
    NB_GRPC_INVALID_ARGUMENT = 3,
    NB_GRPC_DEADLINE_EXCEEDED = 4,
    NB_GRPC_PERMISSION_DENIED = 7,
    NB_GRPC_RESOURCE_EXHAUSTED = 8,
    NB_GRPC_ABORTED = 10,
    NB_GRPC_OUT_OF_RANGE = 11,
    NB_GRPC_UNIMPLEMENTED = 12,
    NB_GRPC_INTERNAL = 13,
    NB_GRPC_UNAVAILABLE = 14,
    NB_GRPC_DATA_LOSS = 15,
    NB_GRPC_UNAUTHENTICATED = 16,
};

struct nb_grpc_request {
    const char *authority;
    const char *method;
    uint32_t timeout_ms;
    uint8_t *buffer; /* room for the prefix, then the message */
    size_t message_size;
    const char *coding; /* the message's compression, such as "gzip"; or NULL */
    bool is_secure;
    /* Up to NB_GRPC_HEADER_LIMIT extra headers, as for nb_hpack_encode; or NULL. */
    const char *const *headers;
};

struct nb_grpc_call {
    uint32_t http_status; /* NB_NONE until it arrives */
    uint32_t status;      /* grpc-status; NB_NONE until it arrives */
    char status_text[NB_REASON_SIZE];
    size_t details_size;
    uint8_t details[NB_REASON_SIZE + 512]; /* the start of a google.rpc.Status */
    const char *coding;
    bool coding_is_unknown; /* the peer's grpc-accept-encoding lacks `coding` */
    size_t reply_size;      /* over sizeof(reply) if the reply did not fit */
    uint8_t reply[NB_GRPC_PREFIX_SIZE + NB_GRPC_REPLY_LIMIT];
};

struct nb_grpc_message {
    const uint8_t *bytes;
    size_t size;
    bool compressed;
};

void nb_grpc_start(struct nb_grpc_call *call, struct nb_h2 *h2,
                   const struct nb_grpc_request *request);

/* Returns whether an answered call has the status OK. If not, `error` explains the status. */
NB_MUST_CHECK bool nb_grpc_check(const struct nb_grpc_call *call, struct nb_error *error);

/* Finds the reply's message. Fails unless there is exactly one, complete and within the limit. */
NB_MUST_CHECK bool nb_grpc_reply(const struct nb_grpc_call *call, struct nb_grpc_message *message);
