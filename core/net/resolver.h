/* Looking up a host's addresses, within a wait. */
#pragma once

#include "net/socket.h"

#include <netdb.h>

/* What a lookup borrows of the caller's stack. */
#ifdef __GLIBC__
#define NB_RESOLVER_STACK_SIZE (128 * NB_KIB)
#else
#define NB_RESOLVER_STACK_SIZE (40 * NB_KIB)
#endif

/* Whether it is an IPv4 or IPv6 address, and not a name. */
bool nb_host_is_address(const char *host);

/* Free the result with freeaddrinfo. The error holds only the cause and the remedy. */
NB_MUST_CHECK bool nb_resolve(const char *host, const char *port, const struct nb_wait *wait,
                              struct addrinfo **addresses, struct nb_error *error);
