#include "export/channel.h"

#include "os/file.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define ATTEMPTS 3
#define WRONG_PORT "check that this is the receiver's plaintext gRPC port"

void nb_channel_init(struct nb_channel *channel, const struct nb_endpoint *endpoint)
{
    channel->endpoint = endpoint;
    channel->fd = -1;
    channel->bytes_sent = 0;
}

void nb_channel_deinit(struct nb_channel *channel)
{
    nb_close(&channel->fd);
}

/* A failure is left for the next read to find, which may first bring the peer's reason. */
static void send_some(struct nb_channel *channel)
{
    struct nb_h2 *h2 = &channel->h2;
    for (size_t size; (size = nb_h2_pending(h2)) > 0;) {
        ssize_t sent = send(channel->fd, h2->output, size, MSG_NOSIGNAL);
        if (sent <= 0)
            return;
        nb_h2_sent(h2, (size_t)sent);
        channel->bytes_sent += (size_t)sent;
    }
}

static bool receive_some(struct nb_channel *channel, struct nb_error *error)
{
    uint8_t bytes[2048];
    ssize_t size = recv(channel->fd, bytes, sizeof(bytes), 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    if (size <= 0)
        return NB_FAIL(error, "it closed the connection; %s",
                       channel->h2.greeted ? "see the receiver's log" : WRONG_PORT);
    nb_h2_receive(&channel->h2, bytes, (size_t)size);
    return !channel->h2.failure || NB_FAIL(error, "%s; " WRONG_PORT, channel->h2.failure);
}

/* Moves bytes both ways until the peer has greeted us and no request is open. */
static bool converse(struct nb_channel *channel, const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_h2 *h2 = &channel->h2;
    bool ok = true;
    for (send_some(channel); ok && (!h2->greeted || h2->state == NB_H2_WAITING);) {
        if (nb_socket_wait(channel->fd, POLLIN | (nb_h2_pending(h2) ? POLLOUT : 0), wait))
            ok = receive_some(channel, error);
        else if (errno == ECANCELED)
            ok = NB_FAIL(error, NB_CANCELLED);
        else
            ok = NB_FAIL(error, "it did not answer in time; check the receiver and the link to it");
        if (ok)
            send_some(channel);
    }
    if (!ok)
        nb_close(&channel->fd);
    return ok;
}

void nb_channel_tend(struct nb_channel *channel)
{
    struct nb_error ignored;
    if (channel->fd < 0)
        return;
    if (receive_some(channel, &ignored) && nb_h2_can_request(&channel->h2))
        send_some(channel);
    else
        nb_close(&channel->fd);
}

bool nb_channel_open(struct nb_channel *channel, const struct nb_wait *wait, struct nb_error *error)
{
    nb_channel_tend(channel);
    if (channel->fd >= 0)
        return true;
    nb_h2_init(&channel->h2);
    return nb_socket_connect(channel->endpoint->host, channel->endpoint->port, wait, &channel->fd,
                             error) &&
           converse(channel, wait, error);
}

bool nb_channel_call(struct nb_channel *channel, const struct nb_grpc_request *request,
                     const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_h2 *h2 = &channel->h2;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (!nb_channel_open(channel, wait, error))
            return false;
        if (!nb_h2_can_request(h2))
            continue;
        nb_grpc_start(&channel->call, h2, request);
        bool alive = converse(channel, wait, error);
        if (h2->state == NB_H2_RESET)
            return NB_FAIL(error, "it reset the request (HTTP/2 error %u); see the receiver's log",
                           h2->peer_error);
        if (h2->state == NB_H2_ANSWERED)
            return true;
        if (!alive && h2->state != NB_H2_REFUSED)
            return false;
    }
    return NB_FAIL(error, "it keeps refusing the request; see the receiver's log");
}
