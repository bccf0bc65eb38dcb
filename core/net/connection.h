/* A byte stream to a server: TCP, through a proxy and under TLS if the route says so. The caller
 * owns the struct, the route and the dialer. Errors do not name the server. */
#pragma once

#include "net/dialer.h"

struct nb_connection {
    const struct nb_route *route;
    struct nb_dialer *dialer;
    enum {
        NB_CLOSED,
        NB_DIALING,
        NB_HANDSHAKING,
        NB_OPEN
    } state;
    int fd; /* -1 until the dialer is done */
    struct nb_tls *tls;

    uint64_t deadline_ns;  /* the caller sets this before each opening or request */
    struct nb_await await; /* what to poll for, after a step has returned NB_PENDING */

    bool was_refused;  /* the last failure was a refusal by a proxy or in TLS, not an outage */
    bool only_tls_1_2; /* set by NB_HANDSHAKE_RETRY_1_2, and cleared by any other refusal */

    uint64_t bytes_sent;    /* payload only */
    uint64_t closed_bytes;  /* wire bytes of all the sockets that have been closed */
    uint64_t start_bytes;   /* `closed_bytes` when this opening began */
    uint32_t opening_bytes; /* wire bytes of the last opening; at first, an estimate */
};

void nb_connection_init(struct nb_connection *connection, const struct nb_route *route,
                        struct nb_dialer *dialer);

/* Takes a step towards an open connection, and closes it on failure. `protocol` is for ALPN. */
enum nb_progress nb_connection_open(struct nb_connection *connection, const char *protocol,
                                    uint64_t now_ns, struct nb_error *error);
void nb_connection_close(struct nb_connection *connection);

/* While this is true, any other connection with the same dialer waits before it begins to open. */
static inline bool nb_connection_is_opening(const struct nb_connection *connection)
{
    return connection->state == NB_DIALING || connection->state == NB_HANDSHAKING;
}

/* Sets `await` for input and, with `to_send`, for room to send. Fails at the deadline. */
enum nb_progress nb_connection_await(struct nb_connection *connection, bool to_send,
                                     uint64_t now_ns, struct nb_error *error);

/* Returns the number of bytes sent. After a 0, the next call must start with the same bytes. A
 * failure also returns 0, so that the next receive can first read the peer's reason for it. */
size_t nb_connection_send(struct nb_connection *connection, const uint8_t *bytes, size_t size);

/* `*size` is 0 if nothing has arrived. Returns false if disconnected; the error may then be "". */
NB_MUST_CHECK bool nb_connection_receive(struct nb_connection *connection, uint8_t *bytes,
                                         size_t capacity, size_t *size, struct nb_error *error);

/* Returns the bytes on the wire since nb_connection_init, in both directions. */
uint64_t nb_connection_wire_bytes(const struct nb_connection *connection);
