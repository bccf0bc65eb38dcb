#include "net/connection.h"

#include "net/http1.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define PLAIN_OPENING_BYTES 1200
#define TLS_OPENING_BYTES 8000

void nb_link_init(struct nb_link *link, const struct nb_route *route)
{
    *link = (struct nb_link){.route = route,
                             .fd = -1,
                             .opening_bytes = route->tls ? TLS_OPENING_BYTES : PLAIN_OPENING_BYTES};
}

/* A macro, so that a build without TLS refers to none of it, even unoptimised. */
#define IS_SECURE(link) (NB_WITH_TLS && (link)->tls)

void nb_link_close(struct nb_link *link)
{
    if (IS_SECURE(link))
        nb_tls_free(link->tls);
    link->tls = NULL;
    link->closed_bytes += nb_socket_close(&link->fd);
}

uint64_t nb_link_wire_bytes(const struct nb_link *link)
{
    return link->closed_bytes + (link->fd >= 0 ? nb_socket_wire_bytes(link->fd) : 0);
}

/* ---- Bytes ---- */

static ssize_t moved(ssize_t result)
{
    return result > 0 ? result : result < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

static ssize_t send_plainly(int fd, const uint8_t *bytes, size_t size)
{
    return moved(send(fd, bytes, size, MSG_NOSIGNAL));
}

static ssize_t receive_plainly(int fd, uint8_t *bytes, size_t capacity)
{
    return moved(recv(fd, bytes, capacity, 0));
}

static bool await(const struct nb_link *link, short events, const struct nb_wait *wait,
                  struct nb_error *error)
{
    return nb_socket_wait(link->fd, events, wait) ||
           NB_FAIL(error, "it did not answer in time; check the server and the link to it");
}

bool nb_link_wait(struct nb_link *link, bool to_send, const struct nb_wait *wait,
                  struct nb_error *error)
{
    return (IS_SECURE(link) && nb_tls_has_input(link->tls)) ||
           await(link, to_send ? POLLIN | POLLOUT : POLLIN, wait, error);
}

size_t nb_link_send(struct nb_link *link, const uint8_t *bytes, size_t size)
{
    ssize_t sent =
        IS_SECURE(link) ? nb_tls_send(link->tls, bytes, size) : send_plainly(link->fd, bytes, size);
    link->bytes_sent += (size_t)NB_MAX(sent, 0);
    return (size_t)NB_MAX(sent, 0);
}

bool nb_link_receive(struct nb_link *link, uint8_t *bytes, size_t capacity, size_t *size,
                     struct nb_error *error)
{
    ssize_t got = IS_SECURE(link) ? nb_tls_receive(link->tls, bytes, capacity)
                                  : receive_plainly(link->fd, bytes, capacity);
    *size = (size_t)NB_MAX(got, 0);
    if (got < 0) {
        error->message[0] = '\0';
        link->was_refused = IS_SECURE(link) && nb_tls_was_refused(link->tls, error);
    }
    return got >= 0;
}

/* ---- Opening ---- */

/* A byte at a time, since what follows the reply is the server's. */
static bool read_tunnel_reply(struct nb_link *link, struct nb_http_reply *reply,
                              const struct nb_wait *wait, struct nb_error *error)
{
    nb_http_reply_init(reply);
    reply->is_tunnel = true;
    while (!reply->is_complete && !reply->failure) {
        uint8_t byte;
        if (!await(link, POLLIN, wait, error))
            return false;
        ssize_t got = receive_plainly(link->fd, &byte, 1);
        if (got < 0)
            return NB_FAIL(error, "it closed the connection; see its log");
        nb_http_receive(reply, &byte, (size_t)got);
    }
    return !reply->failure || NB_FAIL(error, "%s; check https_proxy", reply->failure);
}

static bool dig_tunnel(struct nb_link *link, const struct nb_wait *wait, struct nb_error *error)
{
    const char *authority = link->route->endpoint.authority;
    const char *credentials = link->route->proxy->credentials;
    char head[1024];
    snprintf(head, sizeof(head), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", authority,
             authority, *credentials ? "Proxy-Authorization: " : "", credentials,
             *credentials ? "\r\n" : "");
    send_plainly(link->fd, (const uint8_t *)head, strlen(head)); /* a new socket takes this much */

    struct nb_http_reply reply;
    if (!read_tunnel_reply(link, &reply, wait, error))
        return false;
    link->was_refused = reply.status / 100 == 4;
    return reply.status / 100 == 2 ||
           NB_FAIL(error, "it answered HTTP %u; %s", reply.status,
                   reply.status == 407 ? "check the user and the password in https_proxy"
                                       : "see its log, or add the server to no_proxy");
}

static bool reach(struct nb_link *link, const struct nb_wait *wait, struct nb_error *error)
{
    const struct nb_proxy *proxy = link->route->proxy;
    const struct nb_endpoint *first = proxy ? &proxy->endpoint : &link->route->endpoint;
    struct nb_error cause;
    if (nb_socket_connect(first->host, first->port, wait, &link->fd, &link->closed_bytes, &cause) &&
        (!proxy || dig_tunnel(link, wait, &cause)))
        return true;
    return proxy ? NB_FAIL(error, "the proxy %s: %s", first->authority, cause.message)
                 : NB_FAIL(error, "%s", cause.message);
}

static enum nb_handshake shake_hands(struct nb_link *link, const char *protocol,
                                     const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_tls_offer offer = {link->route->endpoint.host, protocol, link->only_tls_1_2};
    if (NB_WITH_TLS)
        link->tls = nb_tls_new(link->route->tls, offer,
                               (struct nb_tls_io){send_plainly, receive_plainly, link->fd}, error);
    enum nb_handshake state = NB_HANDSHAKE_REFUSED;
    while (IS_SECURE(link)) {
        state = nb_tls_shake(link->tls, error);
        if ((state != NB_HANDSHAKE_READS && state != NB_HANDSHAKE_WRITES) ||
            !await(link, state == NB_HANDSHAKE_READS ? POLLIN : POLLOUT, wait, error))
            break;
    }
    link->was_refused = state >= NB_HANDSHAKE_REFUSED;
    if (link->was_refused)
        link->only_tls_1_2 = state == NB_HANDSHAKE_OFFER_1_2;
    return state;
}

static enum nb_handshake try_to_open(struct nb_link *link, const char *protocol,
                                     const struct nb_wait *wait, struct nb_error *error)
{
    uint64_t before = link->closed_bytes;
    link->was_refused = false;
    enum nb_handshake state = !reach(link, wait, error) ? NB_HANDSHAKE_BROKEN
                              : link->route->tls        ? shake_hands(link, protocol, wait, error)
                                                        : NB_HANDSHAKE_DONE;
    if (state == NB_HANDSHAKE_DONE)
        link->opening_bytes =
            (uint32_t)(nb_link_wire_bytes(link) - before) + PLAIN_OPENING_BYTES / 2;
    else
        nb_link_close(link);
    return state;
}

bool nb_link_open(struct nb_link *link, const char *protocol, const struct nb_wait *wait,
                  struct nb_error *error)
{
    enum nb_handshake state = try_to_open(link, protocol, wait, error);
    if (state == NB_HANDSHAKE_OFFER_1_2)
        state = try_to_open(link, protocol, wait, error);
    return state == NB_HANDSHAKE_DONE;
}
