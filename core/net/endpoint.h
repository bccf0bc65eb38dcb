/* Parses the addresses of servers and proxies, into structs that the caller owns. */
#pragma once

#include "net/tls.h"

struct nb_endpoint {
    enum {
        NB_SCHEME_NONE,
        NB_SCHEME_HTTP,
        NB_SCHEME_HTTPS,
    } scheme;
    char host[256];      /* an IPv6 address has no brackets here */
    char port[6];        /* "" until it is parsed or given a default */
    char authority[266]; /* HOST:PORT, once there is a port */
    char path[256];      /* "", or starts with a slash; the parser removes final slashes */
    bool ends_in_slash;  /* whether the parser removed a final slash */
};

/* Reads [http[s]://]HOST[:PORT][/PATH], with an IPv6 address in brackets. */
NB_MUST_CHECK bool nb_endpoint_parse(const char *text, struct nb_endpoint *endpoint,
                                     struct nb_error *error);

/* Sets the port and the authority, unless the endpoint already has a port. */
void nb_endpoint_default_port(struct nb_endpoint *endpoint, uint16_t port);

bool nb_endpoint_is_loopback(const struct nb_endpoint *endpoint);

struct nb_proxy {
    struct nb_endpoint endpoint;
    char credentials[352]; /* for Proxy-Authorization, or "" */
};

/* Reads [http://][USER:PASSWORD@]HOST[:PORT]. An error never quotes the text. */
NB_MUST_CHECK bool nb_proxy_parse(const char *text, struct nb_proxy *proxy, struct nb_error *error);

/* Whether the endpoint is loopback, or in `no_proxy`: a list of *, domains, addresses and CIDRs. */
bool nb_proxy_is_bypassed(const struct nb_endpoint *endpoint, const char *no_proxy);

struct nb_route {
    struct nb_endpoint endpoint;
    const struct nb_proxy *proxy;   /* or NULL */
    const struct nb_tls_files *tls; /* NULL for plaintext */
};
