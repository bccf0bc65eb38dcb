/* The connection to an OTLP receiver, by either protocol. */
#pragma once

#include "export/request_body.h"
#include "export/response_status.h"
#include "net/grpc_client.h"
#include "net/http_client.h"

struct nb_otlp_client {
    const struct nb_export_config *config;
    struct nb_interlude *interlude;
    struct nb_connection connection;
    struct nb_grpc_client *grpc; /* one of these two */
    struct nb_http_client *http;
};

/* What it takes of the arena. */
size_t nb_otlp_client_size(enum nb_protocol protocol);

void nb_otlp_client_init(struct nb_otlp_client *receiver, struct nb_arena *arena,
                         const struct nb_export_config *config, struct nb_interlude *interlude);

/* Connects, unless there is a connection that can take a request. */
NB_MUST_CHECK bool nb_otlp_client_open(struct nb_otlp_client *receiver, struct nb_error *error);

/* Opens it first. The body's buffer is then used for the reply. */
void nb_otlp_client_send(struct nb_otlp_client *receiver, struct nb_request_body *body,
                         struct nb_response_status *result);

/* Between requests, when the link is readable. */
void nb_otlp_client_tend(struct nb_otlp_client *receiver);
