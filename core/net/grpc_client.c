#include "net/grpc_client.h"

#define ATTEMPTS 3

/* What a peer may send during one request: its reply, and for each frame of the request's body two
 * window updates and a ping. */
#define RECEIVE_LIMIT (32 * NB_KIB)
#define RECEIVE_LIMIT_A_FRAME 48

static void send_some(struct nb_grpc_client *grpc)
{
    struct nb_h2 *h2 = &grpc->h2;
    for (size_t size, sent = 1; sent > 0 && (size = nb_h2_pending(h2)) > 0;) {
        sent = nb_connection_send(grpc->connection, h2->output, size);
        nb_h2_sent(h2, sent);
    }
}

static const char *wrong_port(const struct nb_grpc_client *grpc)
{
    return grpc->connection->tls
               ? "check that this is the receiver's gRPC port"
               : "check that this is the receiver's gRPC port, or use https:// if "
                 "it takes TLS";
}

/* Returns the bytes that came, or -1. */
static ssize_t receive_some(struct nb_grpc_client *grpc, struct nb_error *error)
{
    uint8_t bytes[2048];
    size_t size;
    if (!nb_connection_receive(grpc->connection, bytes, sizeof(bytes), &size, error)) {
        if (!error->message[0])
            nb_error_set(error, "it closed the connection; %s",
                         grpc->h2.greeted ? "see the receiver's log" : wrong_port(grpc));
        return -1;
    }
    nb_h2_receive(&grpc->h2, bytes, size);
    if (grpc->h2.failure)
        nb_error_set(error, "%s; %s", grpc->h2.failure, wrong_port(grpc));
    return grpc->h2.failure ? -1 : (ssize_t)size;
}

/* Moves bytes both ways until the peer has greeted us and no request is open, or until its reply
 * has proved too long to be of use. */
static bool converse(struct nb_grpc_client *grpc, const struct nb_wait *wait,
                     struct nb_error *error)
{
    struct nb_h2 *h2 = &grpc->h2;
    size_t received = 0;
    for (send_some(grpc); !h2->greeted || h2->state == NB_H2_WAITING; send_some(grpc)) {
        ssize_t got = nb_connection_wait(grpc->connection, nb_h2_pending(h2) > 0, wait, error)
                          ? receive_some(grpc, error)
                          : -1;
        if (got < 0)
            return false;
        if (h2->state == NB_H2_WAITING && grpc->call.reply_size > sizeof(grpc->call.reply)) {
            h2->state = NB_H2_ANSWERED;
            return false;
        }
        received += (size_t)got;
        if (received > RECEIVE_LIMIT + h2->frames_sent * RECEIVE_LIMIT_A_FRAME)
            return NB_FAIL(error, "it sends far more than a reply; %s", wrong_port(grpc));
    }
    return true;
}

void nb_grpc_client_tend(struct nb_grpc_client *grpc)
{
    struct nb_error ignored;
    ssize_t got = grpc->connection->fd >= 0;
    for (int round = 0; got > 0 && round < 16; round++)
        got = receive_some(grpc, &ignored);
    if (got < 0 || !nb_h2_can_request(&grpc->h2))
        nb_connection_close(grpc->connection);
    else if (grpc->connection->fd >= 0)
        send_some(grpc);
}

bool nb_grpc_client_open(struct nb_grpc_client *grpc, const struct nb_wait *wait,
                         struct nb_error *error)
{
    nb_grpc_client_tend(grpc);
    if (grpc->connection->fd >= 0)
        return true;
    nb_h2_init(&grpc->h2);
    if (nb_connection_open(grpc->connection, "h2", wait, error) && converse(grpc, wait, error))
        return true;
    nb_connection_close(grpc->connection);
    return false;
}

bool nb_grpc_client_call(struct nb_grpc_client *grpc, const struct nb_grpc_request *request,
                         const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_h2 *h2 = &grpc->h2;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (attempt > 0 && !nb_grpc_client_open(grpc, wait, error))
            return false;
        if (!nb_h2_can_request(h2))
            continue;
        nb_grpc_start(&grpc->call, h2, request);
        bool alive = converse(grpc, wait, error);
        if (h2->state == NB_H2_WAITING)
            return false;
        if (!alive)
            nb_connection_close(grpc->connection);
        if (h2->state != NB_H2_REFUSED)
            return true;
    }
    return NB_FAIL(error, "it keeps refusing the request; see the receiver's log");
}
