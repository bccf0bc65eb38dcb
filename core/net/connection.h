/* A stream of bytes to a server: TCP, through a proxy and under TLS if the route says so. Errors
 * hold the cause and the remedy, but not the server's address. */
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

    uint64_t deadline_ns;  /* the owner sets it, for whatever the connection is used for next */
    struct nb_await await; /* after a step that is pending */

    bool was_refused;  /* the last failure was a proxy's or a TLS refusal, and not the network's */
    bool only_tls_1_2; /* since a handshake that offered more failed; until another fails */

    uint64_t bytes_sent;    /* by the owner */
    uint64_t closed_bytes;  /* on the wire, by the sockets that have been closed */
    uint64_t start_bytes;   /* `closed_bytes` when this opening began */
    uint32_t opening_bytes; /* what the last opening cost on the wire; before the first, a guess */
};

void nb_connection_init(struct nb_connection *connection, const struct nb_route *route,
                        struct nb_dialer *dialer);

/* Takes a step towards an open connection. `protocol` is for ALPN. A failure closes the connection.
 */
enum nb_progress nb_connection_open(struct nb_connection *connection, const char *protocol,
                                    uint64_t now_ns, struct nb_error *error);
void nb_connection_close(struct nb_connection *connection);

/* While it is so, the connection has the dialer and the heap for a handshake to itself. */
static inline bool nb_connection_is_opening(const struct nb_connection *connection)
{
    return connection->state == NB_DIALING || connection->state == NB_HANDSHAKING;
}

/* Ends a step that needs more input or, with `to_send`, room to send. Fails at the deadline. */
enum nb_progress nb_connection_await(struct nb_connection *connection, bool to_send,
                                     uint64_t now_ns, struct nb_error *error);

/* Returns how many bytes it took. After a 0, the next call must start with the same bytes. A
 * failure is left for a receive to find, since the peer's reason may arrive first. */
size_t nb_connection_send(struct nb_connection *connection, const uint8_t *bytes, size_t size);

/* `*size` is 0 if nothing has come. False if the connection is over; the error may then be "". */
NB_MUST_CHECK bool nb_connection_receive(struct nb_connection *connection, uint8_t *bytes,
                                         size_t capacity, size_t *size, struct nb_error *error);

/* All that this connection and the earlier ones have cost, in both directions. */
uint64_t nb_connection_wire_bytes(const struct nb_connection *connection);
