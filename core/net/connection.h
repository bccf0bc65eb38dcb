/* A stream of bytes to a server: TCP, through a proxy and under TLS if the route says so.
 * Errors hold the cause and the remedy, but not the address. */
#pragma once

#include "net/endpoint.h"
#include "net/socket.h"

struct nb_connection {
    const struct nb_route *route;
    int fd; /* -1 while there is no connection */
    struct nb_tls *tls;
    bool was_refused;  /* the last failure was a proxy's or a TLS refusal, and not the network's */
    bool only_tls_1_2; /* since a handshake that offered more failed; until another does */

    uint64_t bytes_sent;    /* by the caller */
    uint64_t closed_bytes;  /* on the wire, by earlier connections */
    uint32_t opening_bytes; /* what the last one cost to open; before the first, a guess */
};

void nb_connection_init(struct nb_connection *connection, const struct nb_route *route);

/* `protocol` is for ALPN. */
NB_MUST_CHECK bool nb_connection_open(struct nb_connection *connection, const char *protocol,
                                      const struct nb_wait *wait, struct nb_error *error);
void nb_connection_close(struct nb_connection *connection);

/* Waits until there is something to receive or, with `to_send`, room to send. */
NB_MUST_CHECK bool nb_connection_wait(struct nb_connection *connection, bool to_send,
                                      const struct nb_wait *wait, struct nb_error *error);

/* Returns how many it took. After a 0, the next call must start with the same bytes. A failure is
 * left for a receive to find, which may first bring the peer's reason. */
size_t nb_connection_send(struct nb_connection *connection, const uint8_t *bytes, size_t size);

/* `*size` is 0 if nothing has come. False if the connection is over; the error may then be "". */
NB_MUST_CHECK bool nb_connection_receive(struct nb_connection *connection, uint8_t *bytes,
                                         size_t capacity, size_t *size, struct nb_error *error);

/* All that it has cost, in both directions. */
uint64_t nb_connection_wire_bytes(const struct nb_connection *connection);
