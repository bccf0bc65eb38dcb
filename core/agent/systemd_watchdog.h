/* Feeds systemd's watchdog, which restarts a service that stops reporting that it is healthy. */
#pragma once

#include "base/base.h"

#include <sys/socket.h>
#include <sys/un.h>

struct nb_watchdog {
    int fd; /* -1 if no watchdog is set for this process */
    struct sockaddr_un address;
    socklen_t address_size;
    uint64_t interval_ns; /* between reports */
    uint64_t due_ns;      /* NB_NEVER without a watchdog */
};

/* Reads NOTIFY_SOCKET, WATCHDOG_USEC and WATCHDOG_PID from the environment. */
void nb_watchdog_init(struct nb_watchdog *watchdog);
void nb_watchdog_deinit(struct nb_watchdog *watchdog);

/* Sends a report if one is due and the process is healthy. It never waits. */
void nb_watchdog_feed(struct nb_watchdog *watchdog, uint64_t now_ns, bool is_healthy);
