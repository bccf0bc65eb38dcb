/* Sends requests to an OTLP receiver, by gRPC or HTTP, over a connection that is kept open. It
 * sends one request at a time, and never waits: each step does what can be done at once. Its
 * protocol state is in an arena. The config, the dialer and each body are borrowed. */
#pragma once

#include "export/request_builder.h"
#include "export/response_status.h"
#include "net/grpc_client.h"
#include "net/http_client.h"

struct nb_otlp_client {
    const struct nb_export_config *config;
    struct nb_connection connection;
    struct nb_grpc_client *grpc; /* exactly one of `grpc` and `http` is set */
    struct nb_http_client *http;

    enum {
        NB_CLIENT_IDLE,
        NB_CLIENT_CONNECTING,
        NB_CLIENT_REQUESTING
    } stage;
    struct nb_request_builder *body; /* NULL if the client is only connecting */
    uint32_t attempts;               /* how often this request has been started */
    uint64_t start_ns;
};

/* Returns the bytes of the arena that nb_otlp_client_init takes. */
size_t nb_otlp_client_size(enum nb_protocol protocol);

void nb_otlp_client_init(struct nb_otlp_client *client, struct nb_arena *arena,
                         const struct nb_export_config *config, struct nb_dialer *dialer);

/* Starts to send the builder's body, whose buffer is then used for the reply. With NULL, the client
 * only connects, and success counts as NB_OUTCOME_DELIVERED. */
void nb_otlp_client_start(struct nb_otlp_client *client, struct nb_request_builder *body,
                          uint64_t now_ns);

/* Returns true once the request has ended, and then `status` has the outcome. Until then, the
 * connection's `await` says when to step again. */
bool nb_otlp_client_step(struct nb_otlp_client *client, uint64_t now_ns,
                         struct nb_response_status *status);

/* Call this between requests. It answers the receiver's PINGs, and closes a dead connection. */
void nb_otlp_client_keep_alive(struct nb_otlp_client *client);
