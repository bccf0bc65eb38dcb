#include "net/connection.h"

#include "net/http1.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define PLAIN_OPENING_BYTES 1200
#define TLS_OPENING_BYTES 8000

void nb_connection_init(struct nb_connection *connection, const struct nb_route *route)
{
    *connection = (struct nb_connection){.route = route,
                                         .fd = -1,
                                         .opening_bytes =
                                             route->tls ? TLS_OPENING_BYTES : PLAIN_OPENING_BYTES};
}

/* A macro, so that a build without TLS refers to none of it, even unoptimised. */
#define IS_SECURE(connection) (NB_WITH_TLS && (connection)->tls)

void nb_connection_close(struct nb_connection *connection)
{
    if (IS_SECURE(connection))
        nb_tls_free(connection->tls);
    connection->tls = NULL;
    connection->closed_bytes += nb_socket_close(&connection->fd);
}

uint64_t nb_connection_wire_bytes(const struct nb_connection *connection)
{
    return connection->closed_bytes +
           (connection->fd >= 0 ? nb_socket_wire_bytes(connection->fd) : 0);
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

static bool await(const struct nb_connection *connection, short events, const struct nb_wait *wait,
                  struct nb_error *error)
{
    return nb_socket_wait(connection->fd, events, wait) ||
           NB_FAIL(error, "it did not answer in time; check the server and the link to it");
}

bool nb_connection_wait(struct nb_connection *connection, bool to_send, const struct nb_wait *wait,
                        struct nb_error *error)
{
    return (IS_SECURE(connection) && nb_tls_has_input(connection->tls)) ||
           await(connection, to_send ? POLLIN | POLLOUT : POLLIN, wait, error);
}

size_t nb_connection_send(struct nb_connection *connection, const uint8_t *bytes, size_t size)
{
    ssize_t sent = IS_SECURE(connection) ? nb_tls_send(connection->tls, bytes, size)
                                         : send_plainly(connection->fd, bytes, size);
    connection->bytes_sent += (size_t)NB_MAX(sent, 0);
    return (size_t)NB_MAX(sent, 0);
}

bool nb_connection_receive(struct nb_connection *connection, uint8_t *bytes, size_t capacity,
                           size_t *size, struct nb_error *error)
{
    ssize_t got = IS_SECURE(connection) ? nb_tls_receive(connection->tls, bytes, capacity)
                                        : receive_plainly(connection->fd, bytes, capacity);
    *size = (size_t)NB_MAX(got, 0);
    if (got < 0) {
        error->message[0] = '\0';
        connection->was_refused =
            IS_SECURE(connection) && nb_tls_was_refused(connection->tls, error);
    }
    return got >= 0;
}

/* ---- Opening ---- */

/* A byte at a time, since what follows the reply is the server's. */
static bool read_tunnel_reply(struct nb_connection *connection, struct nb_http_reply *reply,
                              const struct nb_wait *wait, struct nb_error *error)
{
    nb_http_reply_init(reply);
    reply->is_tunnel = true;
    while (!reply->is_complete && !reply->failure) {
        uint8_t byte;
        if (!await(connection, POLLIN, wait, error))
            return false;
        ssize_t got = receive_plainly(connection->fd, &byte, 1);
        if (got < 0)
            return NB_FAIL(error, "it closed the connection; see its log");
        nb_http_receive(reply, &byte, (size_t)got);
    }
    return !reply->failure || NB_FAIL(error, "%s; check https_proxy", reply->failure);
}

static bool dig_tunnel(struct nb_connection *connection, const struct nb_wait *wait,
                       struct nb_error *error)
{
    const char *authority = connection->route->endpoint.authority;
    const char *credentials = connection->route->proxy->credentials;
    char head[1024];
    snprintf(head, sizeof(head), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n", authority,
             authority, *credentials ? "Proxy-Authorization: " : "", credentials,
             *credentials ? "\r\n" : "");
    send_plainly(connection->fd, (const uint8_t *)head,
                 strlen(head)); /* a new socket takes this much */

    struct nb_http_reply reply;
    if (!read_tunnel_reply(connection, &reply, wait, error))
        return false;
    connection->was_refused = reply.status / 100 == 4;
    return reply.status / 100 == 2 ||
           NB_FAIL(error, "it answered HTTP %u; %s", reply.status,
                   reply.status == 407 ? "check the user and the password in https_proxy"
                                       : "see its log, or add the server to no_proxy");
}

static bool reach(struct nb_connection *connection, const struct nb_wait *wait,
                  struct nb_error *error)
{
    const struct nb_proxy *proxy = connection->route->proxy;
    const struct nb_endpoint *first = proxy ? &proxy->endpoint : &connection->route->endpoint;
    struct nb_error cause;
    if (nb_socket_connect(first->host, first->port, wait, &connection->fd,
                          &connection->closed_bytes, &cause) &&
        (!proxy || dig_tunnel(connection, wait, &cause)))
        return true;
    return proxy ? NB_FAIL(error, "the proxy %s: %s", first->authority, cause.message)
                 : NB_FAIL(error, "%s", cause.message);
}

static enum nb_handshake shake_hands(struct nb_connection *connection, const char *protocol,
                                     const struct nb_wait *wait, struct nb_error *error)
{
    struct nb_tls_offer offer = {connection->route->endpoint.host, protocol,
                                 connection->only_tls_1_2};
    if (NB_WITH_TLS)
        connection->tls =
            nb_tls_new(connection->route->tls, offer,
                       (struct nb_tls_io){send_plainly, receive_plainly, connection->fd}, error);
    enum nb_handshake state = NB_HANDSHAKE_REFUSED;
    while (IS_SECURE(connection)) {
        state = nb_tls_shake(connection->tls, error);
        if ((state != NB_HANDSHAKE_READS && state != NB_HANDSHAKE_WRITES) ||
            !await(connection, state == NB_HANDSHAKE_READS ? POLLIN : POLLOUT, wait, error))
            break;
    }
    connection->was_refused = state >= NB_HANDSHAKE_REFUSED;
    if (connection->was_refused)
        connection->only_tls_1_2 = state == NB_HANDSHAKE_OFFER_1_2;
    return state;
}

static enum nb_handshake try_to_open(struct nb_connection *connection, const char *protocol,
                                     const struct nb_wait *wait, struct nb_error *error)
{
    uint64_t before = connection->closed_bytes;
    connection->was_refused = false;
    enum nb_handshake state = !reach(connection, wait, error) ? NB_HANDSHAKE_BROKEN
                              : connection->route->tls
                                  ? shake_hands(connection, protocol, wait, error)
                                  : NB_HANDSHAKE_DONE;
    if (state == NB_HANDSHAKE_DONE)
        connection->opening_bytes =
            (uint32_t)(nb_connection_wire_bytes(connection) - before) + PLAIN_OPENING_BYTES / 2;
    else
        nb_connection_close(connection);
    return state;
}

bool nb_connection_open(struct nb_connection *connection, const char *protocol,
                        const struct nb_wait *wait, struct nb_error *error)
{
    enum nb_handshake state = try_to_open(connection, protocol, wait, error);
    if (state == NB_HANDSHAKE_OFFER_1_2)
        state = try_to_open(connection, protocol, wait, error);
    return state == NB_HANDSHAKE_DONE;
}
