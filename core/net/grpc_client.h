/* gRPC calls over a connection that is kept open, one call at a time. Errors hold the cause and the
 * remedy, but not the server's address. After a failure, the owner closes the connection. */
#pragma once

#include "net/connection.h"
#include "net/protocol/grpc.h"

struct nb_grpc_client {
    struct nb_connection *connection;
    struct nb_h2 h2;
    struct nb_grpc_call call;
    size_t received; /* bytes, since the opening or the call began */
};

/* Takes a step towards a connection whose server has sent its settings. */
enum nb_progress nb_grpc_client_open(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error);

/* Starts a call, for which nb_h2_can_request must hold, and then takes steps until it has ended.
 * Even after a failure, `h2.state` may show that the server has answered, reset or refused the
 * call. */
void nb_grpc_client_start(struct nb_grpc_client *client, const struct nb_grpc_request *request);
enum nb_progress nb_grpc_client_step(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error);

/* Between calls: answers PINGs, and closes a connection that can take no more calls. */
void nb_grpc_client_keep_alive(struct nb_grpc_client *client);
