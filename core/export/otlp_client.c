#include "export/otlp_client.h"

#include "os/clock.h"

size_t nb_otlp_client_size(enum nb_protocol protocol)
{
    return protocol == NB_PROTOCOL_GRPC ? sizeof(struct nb_grpc_client)
                                        : sizeof(struct nb_http_client);
}

void nb_otlp_client_init(struct nb_otlp_client *receiver, struct nb_arena *arena,
                         const struct nb_export_config *config, struct nb_interlude *interlude)
{
    *receiver = (struct nb_otlp_client){.config = config, .interlude = interlude};
    nb_connection_init(&receiver->connection, &config->receiver);
    void *memory = nb_arena_take(arena, nb_otlp_client_size(config->protocol));
    if (config->protocol == NB_PROTOCOL_GRPC) {
        receiver->grpc = memory;
        receiver->grpc->connection = &receiver->connection;
    } else {
        receiver->http = memory;
        receiver->http->connection = &receiver->connection;
    }
}

bool nb_otlp_client_open(struct nb_otlp_client *receiver, struct nb_error *error)
{
    struct nb_wait wait = nb_wait_from_now(receiver->config->timeout_ms, receiver->interlude);
    return receiver->grpc ? nb_grpc_client_open(receiver->grpc, &wait, error)
                          : nb_http_open(receiver->http, &wait, error);
}

void nb_otlp_client_tend(struct nb_otlp_client *receiver)
{
    if (receiver->grpc)
        nb_grpc_client_tend(receiver->grpc);
    else
        nb_http_tend(receiver->http);
}

static struct nb_expander expander_of(struct nb_request_body *body)
{
    return (struct nb_expander){&body->gzip, body->buffer, body->gauge.capacity};
}

static bool call(const struct nb_otlp_client *receiver, struct nb_request_body *body,
                 const struct nb_wait *wait, struct nb_response_status *result)
{
    const struct nb_export_config *config = receiver->config;
    struct nb_grpc_client *grpc = receiver->grpc;
    struct nb_grpc_request request = {
        .authority = config->receiver.endpoint.authority,
        .method = NB_OTLP_METHOD,
        .timeout_ms = config->timeout_ms,
        .buffer = body->buffer,
        .message_size = body->size,
        .coding = nb_compression_name(body->compression),
        .is_secure = config->receiver.tls != NULL,
        .headers = config->headers,
    };
    if (!nb_grpc_client_call(grpc, &request, wait, &result->error))
        return false;
    if (grpc->h2.state == NB_H2_RESET)
        nb_response_status_of_reset(grpc->h2.peer_error, result);
    else
        nb_response_status_of_grpc(&grpc->call, expander_of(body), result);
    return true;
}

static bool post(const struct nb_otlp_client *receiver, struct nb_request_body *body,
                 const struct nb_wait *wait, struct nb_response_status *result)
{
    const char *const fields[] = {"Content-Type", "application/x-protobuf", "Content-Encoding",
                                  nb_compression_name(body->compression), NULL};
    struct nb_http_client *http = receiver->http;
    struct nb_http_request request = {"POST", http->connection->route->endpoint.path[0] ? "" : "/",
                                      fields, receiver->config->headers, .body_size = body->size};
    if (!nb_http_begin(http, &request, wait, &result->error) ||
        !nb_http_write(http, nb_request_body_bytes(body), body->size, wait, &result->error) ||
        !nb_http_end(http, wait, &result->error) || !nb_http_read_reply(http, wait, &result->error))
        return false;
    nb_response_status_of_http(&http->reply, expander_of(body), result);
    return true;
}

static bool is_all_sent(const struct nb_otlp_client *receiver)
{
    const struct nb_h2 *h2 = receiver->grpc ? &receiver->grpc->h2 : NULL;
    return h2 ? h2->body_sent == h2->request.body_size && h2->output_size == 0
              : receiver->http->is_sent;
}

void nb_otlp_client_send(struct nb_otlp_client *receiver, struct nb_request_body *body,
                         struct nb_response_status *result)
{
    result->outcome = NB_OUTCOME_UNREACHABLE;
    result->delay_ns = NB_NEVER;
    if (!nb_otlp_client_open(receiver, &result->error))
        return;
    struct nb_wait wait = nb_wait_from_now(receiver->config->timeout_ms, receiver->interlude);
    if (receiver->grpc ? call(receiver, body, &wait, result) : post(receiver, body, &wait, result))
        return;

    bool is_across = is_all_sent(receiver) && !nb_socket_has_backlog(receiver->connection.fd);
    result->has_timed_out = receiver->connection.fd >= 0 && nb_clock_now_ns() >= wait.deadline_ns;
    result->outcome =
        result->has_timed_out && !is_across ? NB_OUTCOME_TOO_SLOW : NB_OUTCOME_UNANSWERED;
    nb_connection_close(&receiver->connection);
}
