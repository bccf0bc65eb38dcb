/* One unary gRPC call with a gzipped message, over nb_h2. */
#pragma once

#include "base/error.h"
#include "transport/http2.h"

/* The bytes that a message needs before it. */
#define NB_GRPC_PREFIX_SIZE 5

#define NB_GRPC_REPLY_LIMIT 4096

struct nb_grpc_request {
    const char *authority;
    const char *method;
    uint32_t timeout_ms;
    uint8_t *buffer; /* room for the prefix, then the gzipped message */
    size_t message_size;
};

struct nb_grpc_call {
    uint32_t http_status; /* NB_NONE until it comes */
    uint32_t status;      /* likewise */
    char status_text[200];
    size_t reply_size; /* may pass the buffer's */
    uint8_t reply[NB_GRPC_PREFIX_SIZE + NB_GRPC_REPLY_LIMIT];
};

struct nb_grpc_message {
    const uint8_t *bytes;
    size_t size;
    bool compressed;
};

void nb_grpc_start(struct nb_grpc_call *call, struct nb_h2 *h2,
                   const struct nb_grpc_request *request);

/* For a call that was answered: false, with the cause and the remedy, unless its status is OK. */
NB_MUST_CHECK bool nb_grpc_check(const struct nb_grpc_call *call, struct nb_error *error);

/* False unless there is exactly one whole message, within the limit. */
NB_MUST_CHECK bool nb_grpc_reply(const struct nb_grpc_call *call, struct nb_grpc_message *message);
