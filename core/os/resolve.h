/* Looking up a host's addresses, within a wait. */
#pragma once

#include "os/socket.h"

#include <netdb.h>

/* Free the result with freeaddrinfo. It needs about 100 KiB of the caller's stack. The error holds
 * only the cause and the remedy. */
NB_MUST_CHECK bool nb_resolve(const char *host, const char *port, const struct nb_wait *wait,
                              struct addrinfo **addresses, struct nb_error *error);
