/* An HTTP server on one thread. It reads several requests at once, and responds to one at a time.
 * The number, size and duration of requests are bounded. The caller owns the struct. */
#pragma once

#include "web/listen_address.h"
#include "web/response.h"

#include <stdatomic.h>

#define NB_CLIENT_LIMIT 8
#define NB_LISTENER_COUNT 2

struct nb_listener {
    int fd; /* the listening socket, or -1 */
    void (*respond)(void *context, struct nb_response *response);
    void *context;
};

struct nb_client_connection {
    int fd; /* -1 if this slot is free */
    const struct nb_listener *listener;
    uint64_t deadline_ns;
    struct nb_request request;
};

/* Counts of connections, by how they ended. */
struct nb_http_server_counts {
    _Atomic uint64_t answered;
    _Atomic uint64_t refused;
    _Atomic uint64_t cut_off; /* for being slow, or to free a slot */
};

struct nb_http_server {
    struct nb_access_rules access_rules;
    struct nb_listener listeners[NB_LISTENER_COUNT];
    int stop_fd;
    struct nb_http_server_counts counts;
    struct nb_client_connection connections[NB_CLIENT_LIMIT];
    struct nb_response response;
};

/* Serves until `stop_fd` is readable. */
void nb_http_server_run(struct nb_http_server *server);
