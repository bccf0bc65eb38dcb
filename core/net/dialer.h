/* Makes a TCP connection along a route: it looks up the host, tries each address, and opens a
 * tunnel if there is a proxy. Connections share one dialer, so only one of them opens at a time. */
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
    const struct addrinfo *address; /* that is being tried */
    uint64_t address_deadline_ns;   /* 0 before the first try of this address */
    struct nb_http_reply reply;     /* the proxy's */

    int fd;              /* the caller takes it over when the dialer is done */
    uint64_t wire_bytes; /* of the lookup, and of the sockets that failed */
    bool was_refused;    /* by the proxy */
};

/* What a dialer for these routes takes of an arena. `second` may be NULL. */
size_t nb_dialer_size(const struct nb_route *first, const struct nb_route *second);
struct nb_dialer *nb_dialer_new(struct nb_arena *arena, const struct nb_route *first,
                                const struct nb_route *second);

/* A start needs a stop, whatever comes of the steps between. The error holds the cause and the
 * remedy, but not the server's address. */
void nb_dialer_start(struct nb_dialer *dialer, const struct nb_route *route);
enum nb_progress nb_dialer_step(struct nb_dialer *dialer, uint64_t now_ns, uint64_t deadline_ns,
                                struct nb_await *await, struct nb_error *error);
void nb_dialer_stop(struct nb_dialer *dialer);
