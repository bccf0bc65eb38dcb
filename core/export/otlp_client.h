/* The connection to an OTLP receiver, by either protocol. */
#pragma once

#include "export/request_body.h"
#include "export/response_status.h"
#include "net/grpc_client.h"
#include "net/http_client.h"

struct nb_receiver {
    const struct nb_export_config *config;
    struct nb_interlude *interlude;
    struct nb_link link;
    struct nb_channel *channel; /* one of these two */
    struct nb_http *http;
};

/* What it takes of the arena. */
size_t nb_receiver_size(enum nb_protocol protocol);

void nb_receiver_init(struct nb_receiver *receiver, struct nb_arena *arena,
                      const struct nb_export_config *config, struct nb_interlude *interlude);

/* Connects, unless there is a connection that can take a request. */
NB_MUST_CHECK bool nb_receiver_open(struct nb_receiver *receiver, struct nb_error *error);

/* Opens it first. The body's buffer is then used for the reply. */
void nb_receiver_send(struct nb_receiver *receiver, struct nb_body *body,
                      struct nb_verdict *verdict);

/* Between requests, when the link is readable. */
void nb_receiver_tend(struct nb_receiver *receiver);
