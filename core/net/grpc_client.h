/* A gRPC connection that is kept open: where a link meets the protocol code.
 * Its errors hold the cause and the remedy, but not the address. */
#pragma once

#include "net/connection.h"
#include "net/grpc.h"

struct nb_grpc_client {
    struct nb_connection *connection;
    struct nb_h2 h2;
    struct nb_grpc_call call;
};

/* Connects, unless there is a connection that can take a call. */
NB_MUST_CHECK bool nb_grpc_client_open(struct nb_grpc_client *grpc, const struct nb_wait *wait,
                                       struct nb_error *error);

/* On an open channel. True if the peer answered or reset the request: `h2.state` says which, and
 * the answer is in `call`. A request that the peer provably did not act on is sent again. The link
 * is left for the caller to close. */
NB_MUST_CHECK bool nb_grpc_client_call(struct nb_grpc_client *grpc,
                                       const struct nb_grpc_request *request,
                                       const struct nb_wait *wait, struct nb_error *error);

/* Between calls, when the link is readable: answers PINGs, and lets go of a connection that is
 * over. */
void nb_grpc_client_tend(struct nb_grpc_client *grpc);
