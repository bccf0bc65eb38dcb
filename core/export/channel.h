/* A gRPC connection that is kept open: where the socket meets the protocol code.
 * Its errors hold the cause and the remedy, but not the address. */
#pragma once

#include "export/endpoint.h"
#include "os/socket.h"
#include "transport/grpc.h"

struct nb_channel {
    const struct nb_endpoint *endpoint;
    int fd; /* -1 while there is no connection */
    uint64_t bytes_sent;
    struct nb_h2 h2;
    struct nb_grpc_call call;
};

void nb_channel_init(struct nb_channel *channel, const struct nb_endpoint *endpoint);
void nb_channel_deinit(struct nb_channel *channel);

/* Connects, unless there is a connection that can take a call. */
NB_MUST_CHECK bool nb_channel_open(struct nb_channel *channel, const struct nb_wait *wait,
                                   struct nb_error *error);

/* True if the peer answered, whatever it said: the answer is in `call`. A request that the peer
 * provably did not act on is sent again. */
NB_MUST_CHECK bool nb_channel_call(struct nb_channel *channel,
                                   const struct nb_grpc_request *request,
                                   const struct nb_wait *wait, struct nb_error *error);

/* Between calls, when `fd` is readable: answers PINGs, and lets go of a connection that is over. */
void nb_channel_tend(struct nb_channel *channel);
