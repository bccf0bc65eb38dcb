#include "net/grpc_client.h"

/* The bytes that a peer may send from one call to the next: a fixed amount for the reply, and two
 * WINDOW_UPDATEs and a PING for each DATA frame of the request. */
#define RECEIVE_LIMIT (32 * NB_KIB)
#define RECEIVE_LIMIT_PER_FRAME 48

static void send_some(struct nb_grpc_client *client)
{
    struct nb_h2 *h2 = &client->h2;
    for (size_t size, sent = 1; sent > 0 && (size = nb_h2_pending(h2)) > 0;) {
        sent = nb_connection_send(client->connection, h2->output, size);
        nb_h2_sent(h2, sent);
    }
}

static const char *port_hint(const struct nb_grpc_client *client)
{
    return client->connection->tls
               ? "check that this is the receiver's gRPC port"
               : "check that this is the receiver's gRPC port, or use https:// if "
                 "it takes TLS";
}

/* Returns the number of bytes received, or -1 on failure. */
static ssize_t receive_some(struct nb_grpc_client *client, struct nb_error *error)
{
    uint8_t bytes[2048];
    size_t size;
    if (!nb_connection_receive(client->connection, bytes, sizeof(bytes), &size, error)) {
        if (!error->message[0])
            nb_error_set(error, "it closed the connection; %s",
                         client->h2.has_settings ? "see the receiver's log" : port_hint(client));
        return -1;
    }
    nb_h2_receive(&client->h2, bytes, size);
    client->received += size;
    const bool floods =
        client->received > RECEIVE_LIMIT + client->h2.frames_sent * RECEIVE_LIMIT_PER_FRAME;
    const char *failure = client->h2.failure ? client->h2.failure
                          : floods           ? "it sends far more than a reply"
                                             : NULL;
    if (failure)
        nb_error_set(error, "%s; %s", failure, port_hint(client));
    return failure ? -1 : (ssize_t)size;
}

static bool awaits_server(const struct nb_h2 *h2)
{
    return !h2->has_settings || h2->state == NB_H2_WAITING;
}

enum nb_progress nb_grpc_client_step(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error)
{
    struct nb_h2 *h2 = &client->h2;
    send_some(client);
    const ssize_t got = awaits_server(h2) ? receive_some(client, error) : 0;
    if (got < 0)
        return NB_FAILED;
    if (h2->state == NB_H2_WAITING && client->call.reply_size > sizeof(client->call.reply)) {
        h2->state = NB_H2_ANSWERED; /* but the reply is too long to use */
        return NB_FAILED;
    }
    send_some(client);
    return awaits_server(h2)
               ? nb_connection_await(client->connection, nb_h2_pending(h2) > 0, now_ns, error)
               : NB_DONE;
}

enum nb_progress nb_grpc_client_open(struct nb_grpc_client *client, uint64_t now_ns,
                                     struct nb_error *error)
{
    if (client->connection->state == NB_CLOSED) {
        nb_h2_init(&client->h2);
        client->received = 0;
    }
    const enum nb_progress progress = nb_connection_open(client->connection, "h2", now_ns, error);
    return progress == NB_DONE && !client->h2.has_settings
               ? nb_grpc_client_step(client, now_ns, error)
               : progress;
}

void nb_grpc_client_start(struct nb_grpc_client *client, const struct nb_grpc_request *request)
{
    client->received = 0;
    nb_grpc_start(&client->call, &client->h2, request);
}

void nb_grpc_client_keep_alive(struct nb_grpc_client *client)
{
    struct nb_error ignored;
    if (client->connection->state != NB_OPEN)
        return;
    ssize_t got = 1;
    for (int round = 0; got > 0 && round < 16; round++)
        got = receive_some(client, &ignored);
    if (got < 0 || !nb_h2_can_request(&client->h2))
        nb_connection_close(client->connection);
    else
        send_some(client);
}
