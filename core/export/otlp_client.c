#include "export/otlp_client.h"

#include "base/text.h"
#include "os/clock.h"
#include "otlp/logs.h"

#include <stdio.h>

/* A gRPC call that the receiver provably ignored is repeated at once, up to this many attempts. */
#define ATTEMPT_LIMIT 3

size_t nb_otlp_client_size(enum nb_protocol protocol)
{
    return nb_round_up(protocol == NB_PROTOCOL_GRPC ? sizeof(struct nb_grpc_client)
                                                    : sizeof(struct nb_http_client),
                       NB_ARENA_ALIGN);
}

void nb_otlp_client_init(struct nb_otlp_client *client, struct nb_arena *arena,
                         const struct nb_export_config *config, struct nb_dialer *dialer)
{
    *client = (struct nb_otlp_client){.config = config};
    nb_connection_init(&client->connection, &config->receiver, dialer);
    void *memory = nb_arena_take(arena, nb_otlp_client_size(config->protocol));
    if (config->protocol == NB_PROTOCOL_GRPC) {
        client->grpc = memory;
        client->grpc->connection = &client->connection;
    } else {
        client->http = memory;
        client->http->connection = &client->connection;
    }
}

void nb_otlp_client_keep_alive(struct nb_otlp_client *client)
{
    if (client->grpc)
        nb_grpc_client_keep_alive(client->grpc);
    else
        nb_http_client_keep_alive(client->http);
}

static void restart_timeout(struct nb_otlp_client *client, uint64_t now_ns)
{
    client->connection.deadline_ns = now_ns + client->config->timeout_ms * NB_NS_PER_MS;
}

void nb_otlp_client_start(struct nb_otlp_client *client, struct nb_request_builder *body,
                          uint64_t now_ns)
{
    nb_otlp_client_keep_alive(client);
    restart_timeout(client, now_ns);
    client->stage = NB_CLIENT_CONNECTING;
    client->body = body;
    client->attempts = 0;
    client->start_ns = now_ns;
}

static struct nb_inflater inflater_of(struct nb_request_builder *body)
{
    return (struct nb_inflater){&body->gzip, body->buffer, body->gauge.capacity};
}

/* ---- gRPC ---- */

static enum nb_progress call_again(struct nb_otlp_client *client, uint64_t now_ns,
                                   struct nb_error *error)
{
    if (client->attempts >= ATTEMPT_LIMIT) {
        nb_error_set(error, "it keeps refusing the request; see the receiver's log");
        return NB_FAILED;
    }
    nb_otlp_client_keep_alive(client);
    client->stage = NB_CLIENT_CONNECTING;
    client->connection.await = (struct nb_await){-1, 0, now_ns};
    return NB_PENDING;
}

static enum nb_progress step_grpc(struct nb_otlp_client *client, bool starts, uint64_t now_ns,
                                  struct nb_response_status *status)
{
    const struct nb_export_config *config = client->config;
    struct nb_grpc_client *grpc = client->grpc;
    if (starts && !nb_h2_can_request(&grpc->h2))
        return call_again(client, now_ns, &status->error);
    if (starts)
        nb_grpc_client_start(
            grpc, &(struct nb_grpc_request){
                      .authority = config->receiver.endpoint.authority,
                      .method = client->body->holds_logs ? NB_OTLP_LOGS_METHOD : NB_OTLP_METHOD,
                      .timeout_ms = config->timeout_ms,
                      .buffer = client->body->buffer,
                      .message_size = client->body->size,
                      .coding = nb_compression_name(client->body->compression),
                      .is_secure = config->receiver.tls != NULL,
                      .headers = config->headers,
                  });
    const enum nb_progress progress = nb_grpc_client_step(grpc, now_ns, &status->error);
    if (progress == NB_PENDING || grpc->h2.state == NB_H2_WAITING)
        return progress;
    if (progress == NB_FAILED)
        nb_connection_close(&client->connection);
    if (grpc->h2.state == NB_H2_REFUSED)
        return call_again(client, now_ns, &status->error);
    if (grpc->h2.state == NB_H2_RESET)
        nb_response_status_of_reset(grpc->h2.peer_error, status);
    else
        nb_response_status_of_grpc(&grpc->call, inflater_of(client->body), status);
    return NB_DONE;
}

/* ---- HTTP ---- */

static enum nb_progress step_http(struct nb_otlp_client *client, bool starts, uint64_t now_ns,
                                  struct nb_response_status *status)
{
    struct nb_request_builder *body = client->body;
    const char *const fields[] = {"Content-Type", "application/x-protobuf", "Content-Encoding",
                                  nb_compression_name(body->compression), NULL};
    const char *path = client->config->receiver.endpoint.path;
    const size_t base =
        nb_text_ends_with(path, NB_OTLP_PATH) ? strlen(path) - strlen(NB_OTLP_PATH) : 0;
    char logs_path[sizeof(client->config->receiver.endpoint.path) + sizeof(NB_OTLP_LOGS_PATH)];
    snprintf(logs_path, sizeof(logs_path), "%.*s" NB_OTLP_LOGS_PATH, (int)base, path);
    const struct nb_http_request request = {
        "POST",     body->holds_logs ? logs_path : path[0] ? "" : "/",
        fields,     client->config->headers,
        body->size, .is_whole_path = body->holds_logs};
    if (starts && !nb_http_client_start(client->http, &request, now_ns, &status->error))
        return NB_FAILED;
    if (starts)
        nb_http_client_feed(client->http, nb_request_builder_body(body), body->size, true);
    const enum nb_progress progress = nb_http_client_step(client->http, now_ns, &status->error);
    if (progress == NB_DONE)
        nb_response_status_of_http(&client->http->reply, inflater_of(body), status);
    return progress;
}

/* ---- Both protocols ---- */

static bool has_arrived_whole(const struct nb_otlp_client *client)
{
    const struct nb_h2 *h2 = client->grpc ? &client->grpc->h2 : NULL;
    return (h2 ? h2->body_sent == h2->request.body_size && h2->output_size == 0
               : client->http->is_sent) &&
           !nb_socket_has_unacknowledged_bytes(client->connection.fd);
}

static void classify_failure(struct nb_otlp_client *client, uint64_t now_ns,
                             struct nb_response_status *status)
{
    struct nb_connection *connection = &client->connection;
    status->has_timed_out =
        client->attempts > 0 && connection->state == NB_OPEN && now_ns >= connection->deadline_ns;
    status->outcome = client->attempts == 0                                 ? NB_OUTCOME_UNREACHABLE
                      : status->has_timed_out && !has_arrived_whole(client) ? NB_OUTCOME_TOO_SLOW
                                                                            : NB_OUTCOME_UNANSWERED;
    nb_connection_close(connection);
}

bool nb_otlp_client_step(struct nb_otlp_client *client, uint64_t now_ns,
                         struct nb_response_status *status)
{
    const bool starts = client->stage == NB_CLIENT_CONNECTING;
    enum nb_progress progress = NB_DONE;
    *status = (struct nb_response_status){.outcome = NB_OUTCOME_DELIVERED, .delay_ns = NB_NEVER};
    if (starts)
        progress = client->grpc ? nb_grpc_client_open(client->grpc, now_ns, &status->error)
                                : nb_connection_open(&client->connection, NB_HTTP_PROTOCOL, now_ns,
                                                     &status->error);
    if (progress == NB_DONE && client->body) {
        if (starts && client->attempts++ == 0)
            restart_timeout(client, now_ns);
        client->stage = NB_CLIENT_REQUESTING;
        progress = (client->grpc ? step_grpc : step_http)(client, starts, now_ns, status);
    }
    if (progress == NB_FAILED)
        classify_failure(client, now_ns, status);
    if (progress != NB_PENDING)
        client->stage = NB_CLIENT_IDLE;
    return progress != NB_PENDING;
}
