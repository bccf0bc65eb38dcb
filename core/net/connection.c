#include "net/connection.h"

#include <poll.h>

/* Estimates of the bytes on the wire that it takes to open a connection. */
#define PLAIN_OPENING_BYTES 1200
#define TLS_OPENING_BYTES 8000

/* How often a connection looks again whether another has finished with the dialer. */
#define DIALER_POLL_NS (50 * NB_NS_PER_MS)

/* This is a macro so that a build without TLS refers to no TLS function, even unoptimised. */
#define IS_SECURE(connection) (NB_WITH_TLS && (connection)->tls)

void nb_connection_init(struct nb_connection *connection, const struct nb_route *route,
                        struct nb_dialer *dialer)
{
    *connection = (struct nb_connection){route, dialer, .fd = -1,
                                         .opening_bytes =
                                             route->tls ? TLS_OPENING_BYTES : PLAIN_OPENING_BYTES};
}

static void stop_dialing(struct nb_connection *connection)
{
    nb_dialer_stop(connection->dialer);
    connection->closed_bytes += connection->dialer->wire_bytes;
    connection->was_refused = connection->dialer->was_refused;
}

void nb_connection_close(struct nb_connection *connection)
{
    if (connection->state == NB_DIALING)
        stop_dialing(connection);
    if (nb_connection_is_opening(connection))
        connection->dialer->is_in_use = false;
    if (IS_SECURE(connection))
        nb_tls_free(connection->tls);
    connection->tls = NULL;
    connection->closed_bytes += nb_socket_close(&connection->fd);
    connection->state = NB_CLOSED;
}

uint64_t nb_connection_wire_bytes(const struct nb_connection *connection)
{
    return connection->closed_bytes +
           (connection->fd >= 0 ? nb_socket_wire_bytes(connection->fd) : 0);
}

static enum nb_progress await(struct nb_connection *connection, short events, uint64_t now_ns,
                              struct nb_error *error)
{
    connection->await = (struct nb_await){connection->fd, events, connection->deadline_ns};
    if (now_ns < connection->deadline_ns)
        return NB_PENDING;
    nb_error_set(error, NB_TIMEOUT_MESSAGE);
    return NB_FAILED;
}

enum nb_progress nb_connection_await(struct nb_connection *connection, bool to_send,
                                     uint64_t now_ns, struct nb_error *error)
{
    const enum nb_progress progress =
        await(connection, to_send ? POLLIN | POLLOUT : POLLIN, now_ns, error);
    if (IS_SECURE(connection) && nb_tls_has_input(connection->tls))
        connection->await.due_ns = now_ns;
    return progress;
}

size_t nb_connection_send(struct nb_connection *connection, const uint8_t *bytes, size_t size)
{
    ssize_t sent = IS_SECURE(connection) ? nb_tls_send(connection->tls, bytes, size)
                                         : nb_socket_send(connection->fd, bytes, size);
    connection->bytes_sent += (size_t)NB_MAX(sent, 0);
    return (size_t)NB_MAX(sent, 0);
}

bool nb_connection_receive(struct nb_connection *connection, uint8_t *bytes, size_t capacity,
                           size_t *size, struct nb_error *error)
{
    ssize_t got = IS_SECURE(connection) ? nb_tls_receive(connection->tls, bytes, capacity)
                                        : nb_socket_receive(connection->fd, bytes, capacity);
    *size = (size_t)NB_MAX(got, 0);
    if (got < 0) {
        error->message[0] = '\0';
        connection->was_refused =
            IS_SECURE(connection) && nb_tls_was_refused(connection->tls, error);
    }
    return got >= 0;
}

static enum nb_progress dial(struct nb_connection *connection, uint64_t now_ns,
                             struct nb_error *error)
{
    struct nb_dialer *dialer = connection->dialer;
    if (connection->state == NB_CLOSED) {
        connection->start_bytes = connection->closed_bytes;
        connection->state = NB_DIALING;
        nb_dialer_start(dialer, connection->route);
        dialer->is_in_use = true;
    }
    const enum nb_progress progress =
        nb_dialer_step(dialer, now_ns, connection->deadline_ns, &connection->await, error);
    if (progress == NB_DONE) {
        connection->fd = dialer->fd;
        dialer->fd = -1;
        stop_dialing(connection);
        connection->state = NB_HANDSHAKING;
    }
    return progress;
}

static enum nb_progress handshake(struct nb_connection *connection, const char *protocol,
                                  uint64_t now_ns, struct nb_error *error)
{
    const struct nb_route *route = connection->route;
    if (NB_WITH_TLS && !connection->tls)
        connection->tls = nb_tls_new(
            route->tls,
            (struct nb_tls_offer){route->endpoint.host, protocol, connection->only_tls_1_2},
            (struct nb_tls_io){nb_socket_send, nb_socket_receive, connection->fd}, error);
    const enum nb_handshake state =
        IS_SECURE(connection) ? nb_tls_handshake(connection->tls, error) : NB_HANDSHAKE_REFUSED;
    if (state == NB_HANDSHAKE_WANT_READ || state == NB_HANDSHAKE_WANT_WRITE)
        return await(connection, state == NB_HANDSHAKE_WANT_READ ? POLLIN : POLLOUT, now_ns, error);
    connection->was_refused = state >= NB_HANDSHAKE_REFUSED;
    if (connection->was_refused)
        connection->only_tls_1_2 = state == NB_HANDSHAKE_RETRY_1_2;
    if (state != NB_HANDSHAKE_RETRY_1_2)
        return state == NB_HANDSHAKE_DONE ? NB_DONE : NB_FAILED;

    nb_connection_close(connection);
    const enum nb_progress progress = dial(connection, now_ns, error);
    connection->await.due_ns = progress == NB_DONE ? now_ns : connection->await.due_ns;
    return progress == NB_FAILED ? NB_FAILED : NB_PENDING;
}

enum nb_progress nb_connection_open(struct nb_connection *connection, const char *protocol,
                                    uint64_t now_ns, struct nb_error *error)
{
    if (connection->state == NB_OPEN)
        return NB_DONE;
    if (connection->state == NB_CLOSED && connection->dialer->is_in_use) {
        const enum nb_progress waiting = await(connection, 0, now_ns, error);
        connection->await.due_ns = NB_MIN(now_ns + DIALER_POLL_NS, connection->deadline_ns);
        return waiting;
    }
    enum nb_progress progress =
        connection->state == NB_HANDSHAKING ? NB_DONE : dial(connection, now_ns, error);
    if (progress == NB_DONE && connection->route->tls)
        progress = handshake(connection, protocol, now_ns, error);
    if (progress == NB_FAILED)
        nb_connection_close(connection);
    if (progress == NB_DONE) {
        connection->state = NB_OPEN;
        connection->dialer->is_in_use = false;
        connection->opening_bytes =
            (uint32_t)(nb_connection_wire_bytes(connection) - connection->start_bytes) +
            PLAIN_OPENING_BYTES / 2;
    }
    return progress;
}
