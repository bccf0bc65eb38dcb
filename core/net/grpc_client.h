/* Makes gRPC calls, one at a time, over a connection that stays open. The caller owns the struct
 * and the connection, and closes the connection after a failure. Errors do not name the server. */
#pragma once

#include "net/connection.h"
#include "net/protocol/grpc.h"

struct nb_grpc_client {
    struct nb_connection *connection;
    struct nb_h2 h2;
    struct nb_grpc_call call;
    size_t received; /* bytes, since the opening or the call began */
};

/* Takes a step towards an open connection. Done once the server has sent its SETTINGS. */
enum nb_progress nb_grpc_client_open(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error);

/* A start requires nb_h2_can_request. Then step until the call has ended. Even after a failure,
 * `h2.state` may show that the server has answered, reset or refused the call. */
void nb_grpc_client_start(struct nb_grpc_client *client, const struct nb_grpc_request *request);
enum nb_progress nb_grpc_client_step(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error);

/* Call this between calls. Answers PINGs, and closes a connection that can take no more calls. */
void nb_grpc_client_keep_alive(struct nb_grpc_client *client);
