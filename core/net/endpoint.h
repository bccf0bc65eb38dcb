/* A server's address, and the way to it. */
#pragma once

#include "net/tls.h"

struct nb_endpoint {
    enum {
        NB_SCHEME_NONE,
        NB_SCHEME_HTTP,
        NB_SCHEME_HTTPS,
    } scheme;
    char host[256];      /* an IPv6 address has no brackets here */
    char port[6];        /* "" until it is given or settled */
    char authority[266]; /* both */
    char path[256];      /* "", or from its first slash; parsed without one at its end */
    bool ends_in_slash;  /* as it was written */
};

/* Reads [http[s]://]HOST[:PORT][/PATH], with an IPv6 address in brackets. */
NB_MUST_CHECK bool nb_endpoint_parse(const char *text, struct nb_endpoint *endpoint,
                                     struct nb_error *error);

/* Sets the port, unless it has one. */
void nb_endpoint_settle(struct nb_endpoint *endpoint, uint16_t port);

bool nb_endpoint_is_loopback(const struct nb_endpoint *endpoint);

struct nb_proxy {
    struct nb_endpoint endpoint;
    char credentials[352]; /* for Proxy-Authorization, or "" */
};

/* Reads [http://][USER:PASSWORD@]HOST[:PORT]. An error does not quote it. */
NB_MUST_CHECK bool nb_proxy_parse(const char *text, struct nb_proxy *proxy, struct nb_error *error);

/* Whether it is on this machine, or in `no_proxy`: a list of *, domains, addresses and CIDR blocks.
 */
bool nb_proxy_is_bypassed(const struct nb_endpoint *endpoint, const char *no_proxy);

struct nb_route {
    struct nb_endpoint endpoint;
    const struct nb_proxy *proxy;   /* or NULL */
    const struct nb_tls_files *tls; /* NULL for plaintext */
};
