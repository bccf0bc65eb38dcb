/* Makes a TCP connection: looks up the host, tries each address, and opens a tunnel if there is a
 * proxy. Connections share one dialer, which lives in an arena, so only one may open at a time. */
#pragma once

#include "base/arena.h"
#include "net/endpoint.h"
#include "net/protocol/http1.h"
#include "net/resolver.h"

#define NB_TIMEOUT_MESSAGE "it did not answer in time; check the server and the link to it"

struct nb_dialer {
    const struct nb_route *route;
    enum {
        NB_DIALER_RESOLVING,
        NB_DIALER_CONNECTING,
        NB_DIALER_TUNNELING
    } stage;
    struct nb_resolver resolver;
    const struct addrinfo *address; /* the address that is being tried */
    uint64_t address_deadline_ns;   /* 0 before the first try of this address */
    struct nb_http_reply reply;     /* the proxy's reply to CONNECT */

    int fd;              /* the caller takes it over when the dialer is done */
    uint64_t wire_bytes; /* of the lookup, and of the sockets that failed */
    bool was_refused;    /* the proxy answered with a 4xx status */
    bool is_in_use;      /* a connection is opening, up to the end of its handshake */
};

/* Returns the arena bytes that a dialer for these routes needs. `second` may be NULL. */
size_t nb_dialer_size(const struct nb_route *first, const struct nb_route *second);
struct nb_dialer *nb_dialer_new(struct nb_arena *arena, const struct nb_route *first,
                                const struct nb_route *second);

/* Every start needs a stop, even after a failure. Errors do not name the server. */
void nb_dialer_start(struct nb_dialer *dialer, const struct nb_route *route);
enum nb_progress nb_dialer_step(struct nb_dialer *dialer, uint64_t now_ns, uint64_t deadline_ns,
                                struct nb_await *await, struct nb_error *error);
void nb_dialer_stop(struct nb_dialer *dialer);
