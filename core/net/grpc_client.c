#include "net/grpc_client.h"

#define ATTEMPTS 3

/* What a peer may send during one request: its reply, and for each frame of the request's body two
 * window updates and a ping. */
#define RECEIVE_LIMIT (32 * NB_KIB)
#define RECEIVE_LIMIT_A_FRAME 48

static void send_some(struct nb_channel *channel)
{
    struct nb_h2 *h2 = &channel->h2;
    for (size_t size, sent = 1; sent > 0 && (size = nb_h2_pending(h2)) > 0;) {
        sent = nb_link_send(channel->link, h2->output, size);
        nb_h2_sent(h2, sent);
    }
}

static const char *wrong_port(const struct nb_channel *channel)
{
    return channel->link->tls ? "check that this is the receiver's gRPC port"
                              : "check that this is the receiver's gRPC port, or use https:// if "
                                "it takes TLS";
}

/* Returns the bytes that came, or -1. */
static ssize_t receive_some(struct nb_channel *channel, struct nb_error *error)
{
    uint8_t bytes[2048];
    size_t size;
    if (!nb_link_receive(channel->link, bytes, sizeof(bytes), &size, error)) {
        if (!error->message[0])
            nb_error_set(error, "it closed the connection; %s",
                         channel->h2.greeted ? "see the receiver's log" : wrong_port(channel));
        return -1;
    }
    nb_h2_receive(&channel->h2, bytes, size);
    if (channel->h2.failure)
        nb_error_set(error, "%s; %s", channel->h2.failure, wrong_port(channel));
    return channel->h2.failure ? -1 : (ssize_t)size;
}

/* Moves bytes both ways until the peer has greeted us and no request is open, or until its reply
 * has proved too long to be of use. */
static bool converse(struct nb_channel *channel, const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_h2 *h2 = &channel->h2;
    size_t received = 0;
    for (send_some(channel); !h2->greeted || h2->state == NB_H2_WAITING; send_some(channel)) {
        ssize_t got = nb_link_wait(channel->link, nb_h2_pending(h2) > 0, wait, error)
                          ? receive_some(channel, error)
                          : -1;
        if (got < 0)
            return false;
        if (h2->state == NB_H2_WAITING && channel->call.reply_size > sizeof(channel->call.reply)) {
            h2->state = NB_H2_ANSWERED;
            return false;
        }
        received += (size_t)got;
        if (received > RECEIVE_LIMIT + h2->frames_sent * RECEIVE_LIMIT_A_FRAME)
            return NB_FAIL(error, "it sends far more than a reply; %s", wrong_port(channel));
    }
    return true;
}

void nb_channel_tend(struct nb_channel *channel)
{
    struct nb_error ignored;
    ssize_t got = channel->link->fd >= 0;
    for (int round = 0; got > 0 && round < 16; round++)
        got = receive_some(channel, &ignored);
    if (got < 0 || !nb_h2_can_request(&channel->h2))
        nb_link_close(channel->link);
    else if (channel->link->fd >= 0)
        send_some(channel);
}

bool nb_channel_open(struct nb_channel *channel, const struct nb_wait *wait, struct nb_error *error)
{
    nb_channel_tend(channel);
    if (channel->link->fd >= 0)
        return true;
    nb_h2_init(&channel->h2);
    if (nb_link_open(channel->link, "h2", wait, error) && converse(channel, wait, error))
        return true;
    nb_link_close(channel->link);
    return false;
}

bool nb_channel_call(struct nb_channel *channel, const struct nb_grpc_request *request,
                     const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_h2 *h2 = &channel->h2;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (attempt > 0 && !nb_channel_open(channel, wait, error))
            return false;
        if (!nb_h2_can_request(h2))
            continue;
        nb_grpc_start(&channel->call, h2, request);
        bool alive = converse(channel, wait, error);
        if (h2->state == NB_H2_WAITING)
            return false;
        if (!alive)
            nb_link_close(channel->link);
        if (h2->state != NB_H2_REFUSED)
            return true;
    }
    return NB_FAIL(error, "it keeps refusing the request; see the receiver's log");
}
