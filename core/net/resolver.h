/* Looks up a host's addresses without making the caller wait. getaddrinfo has no deadline, and only
 * cancelling its thread can stop it, so each lookup of a name runs on a short-lived thread. */
#pragma once

#include "net/socket.h"

#include <pthread.h>

#ifdef __GLIBC__
#define NB_RESOLVER_STACK_SIZE (128 * NB_KIB)
#else
#define NB_RESOLVER_STACK_SIZE (40 * NB_KIB)
#endif

struct nb_resolver {
    void *stack; /* the caller's, of the size above; NULL if no host is a name */
    const char *host, *port;
    pthread_t thread;
    int done_fd; /* readable when the lookup has ended; -1 while there is no thread */
    int result;  /* of getaddrinfo */
    struct addrinfo *addresses;
};

/* Whether the host is an IPv4 or IPv6 address, and not a name. */
bool nb_host_is_address(const char *host);

void nb_resolver_start(struct nb_resolver *resolver, const char *host, const char *port);

/* Past the deadline, cancels an unfinished lookup and fails. The error does not name the host. */
enum nb_progress nb_resolver_step(struct nb_resolver *resolver, bool is_past_deadline,
                                  struct nb_error *error);

/* Ends any lookup, and frees the addresses. */
void nb_resolver_stop(struct nb_resolver *resolver);
