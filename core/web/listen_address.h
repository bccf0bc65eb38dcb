/* Parses the address that one of our servers listens on, and opens its socket. */
#pragma once

#include "base/error.h"

#include <netinet/in.h>

struct nb_listen_address {
    union {
        struct sockaddr any; /* its family is 0 if there is no server */
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    char text[INET6_ADDRSTRLEN + 8]; /* as in a URL */
};

/* Reads PORT, ADDRESS or ADDRESS:PORT, with IPv6 in brackets. The default address is 127.0.0.1. */
NB_MUST_CHECK bool nb_listen_address_parse(const char *text, uint16_t default_port,
                                           struct nb_listen_address *address,
                                           struct nb_error *error);

static inline bool nb_listen_address_is_set(const struct nb_listen_address *address)
{
    return address->any.sa_family != 0;
}

bool nb_listen_address_is_loopback(const struct nb_listen_address *address);

/* Returns a non-blocking listening socket, or -1. */
int nb_listen(const struct nb_listen_address *address, struct nb_error *error);
