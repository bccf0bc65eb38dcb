#include "export/otlp_client.h"

#include "os/clock.h"

size_t nb_receiver_size(enum nb_protocol protocol)
{
    return protocol == NB_PROTOCOL_GRPC ? sizeof(struct nb_channel) : sizeof(struct nb_http);
}

void nb_receiver_init(struct nb_receiver *receiver, struct nb_arena *arena,
                      const struct nb_export_config *config, struct nb_interlude *interlude)
{
    *receiver = (struct nb_receiver){.config = config, .interlude = interlude};
    nb_link_init(&receiver->link, &config->receiver);
    void *memory = nb_arena_take(arena, nb_receiver_size(config->protocol));
    if (config->protocol == NB_PROTOCOL_GRPC) {
        receiver->channel = memory;
        receiver->channel->link = &receiver->link;
    } else {
        receiver->http = memory;
        receiver->http->link = &receiver->link;
    }
}

bool nb_receiver_open(struct nb_receiver *receiver, struct nb_error *error)
{
    struct nb_wait wait = nb_wait_from_now(receiver->config->timeout_ms, receiver->interlude);
    return receiver->channel ? nb_channel_open(receiver->channel, &wait, error)
                             : nb_http_open(receiver->http, &wait, error);
}

void nb_receiver_tend(struct nb_receiver *receiver)
{
    if (receiver->channel)
        nb_channel_tend(receiver->channel);
    else
        nb_http_tend(receiver->http);
}

static struct nb_expander expander_of(struct nb_body *body)
{
    return (struct nb_expander){&body->gzip, body->buffer, body->gauge.capacity};
}

static bool call(const struct nb_receiver *receiver, struct nb_body *body,
                 const struct nb_wait *wait, struct nb_verdict *verdict)
{
    const struct nb_export_config *config = receiver->config;
    struct nb_channel *channel = receiver->channel;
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
    if (!nb_channel_call(channel, &request, wait, &verdict->error))
        return false;
    if (channel->h2.state == NB_H2_RESET)
        nb_verdict_of_reset(channel->h2.peer_error, verdict);
    else
        nb_verdict_of_grpc(&channel->call, expander_of(body), verdict);
    return true;
}

static bool post(const struct nb_receiver *receiver, struct nb_body *body,
                 const struct nb_wait *wait, struct nb_verdict *verdict)
{
    const char *const fields[] = {"Content-Type", "application/x-protobuf", "Content-Encoding",
                                  nb_compression_name(body->compression), NULL};
    struct nb_http *http = receiver->http;
    struct nb_http_request request = {"POST", http->link->route->endpoint.path[0] ? "" : "/",
                                      fields, receiver->config->headers, .body_size = body->size};
    if (!nb_http_begin(http, &request, wait, &verdict->error) ||
        !nb_http_write(http, nb_body_bytes(body), body->size, wait, &verdict->error) ||
        !nb_http_end(http, wait, &verdict->error) ||
        !nb_http_read_reply(http, wait, &verdict->error))
        return false;
    nb_verdict_of_http(&http->reply, expander_of(body), verdict);
    return true;
}

static bool is_all_sent(const struct nb_receiver *receiver)
{
    const struct nb_h2 *h2 = receiver->channel ? &receiver->channel->h2 : NULL;
    return h2 ? h2->body_sent == h2->request.body_size && h2->output_size == 0
              : receiver->http->is_sent;
}

void nb_receiver_send(struct nb_receiver *receiver, struct nb_body *body,
                      struct nb_verdict *verdict)
{
    verdict->outcome = NB_OUTCOME_UNREACHABLE;
    verdict->delay_ns = NB_NEVER;
    if (!nb_receiver_open(receiver, &verdict->error))
        return;
    struct nb_wait wait = nb_wait_from_now(receiver->config->timeout_ms, receiver->interlude);
    if (receiver->channel ? call(receiver, body, &wait, verdict)
                          : post(receiver, body, &wait, verdict))
        return;

    bool is_across = is_all_sent(receiver) && !nb_socket_has_backlog(receiver->link.fd);
    verdict->has_timed_out = receiver->link.fd >= 0 && nb_clock_now_ns() >= wait.deadline_ns;
    verdict->outcome =
        verdict->has_timed_out && !is_across ? NB_OUTCOME_TOO_SLOW : NB_OUTCOME_UNANSWERED;
    nb_link_close(&receiver->link);
}
