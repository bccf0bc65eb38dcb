/* Takes connections, reads their requests side by side, and has each answered in turn. Their
 * number, their size and their time are all bounded. */
#pragma once

#include "web/listen_address.h"
#include "web/response.h"

#include <stdatomic.h>

#define NB_CONNECTION_LIMIT 8
#define NB_DOOR_COUNT 2

struct nb_door {
    int fd; /* that listens; or -1 */
    void (*answer)(void *context, struct nb_answer *answer);
    void *context;
};

struct nb_connection {
    int fd; /* -1 if the place is free */
    const struct nb_door *door;
    uint64_t deadline_ns;
    struct nb_request request;
};

/* Of connections. */
struct nb_porter_counts {
    _Atomic uint64_t answered;
    _Atomic uint64_t refused;
    _Atomic uint64_t cut_off; /* for being slow, or one too many */
};

struct nb_porter {
    struct nb_gate gate;
    struct nb_door doors[NB_DOOR_COUNT];
    int stop_fd;
    struct nb_porter_counts counts;
    struct nb_connection connections[NB_CONNECTION_LIMIT];
    struct nb_answer answer;
};

/* Until `stop_fd` is readable. */
void nb_porter_run(struct nb_porter *porter);
