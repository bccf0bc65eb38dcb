#include "agent/systemd_watchdog.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Several reports in a row may be skipped before the watchdog's timeout runs out. */
#define REPORTS_PER_TIMEOUT 8

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && nb_text_number(&text, 10, &number) ? number : otherwise;
}

void nb_watchdog_init(struct nb_watchdog *watchdog)
{
    const char *path = getenv("NOTIFY_SOCKET");
    const uint64_t timeout_us = number_in("WATCHDOG_USEC", 0);
    const uint64_t own_pid = (uint64_t)getpid();
    *watchdog = (struct nb_watchdog){-1, {.sun_family = AF_UNIX}, .due_ns = NB_NEVER};
    if (!path || strlen(path) >= sizeof(watchdog->address.sun_path) || timeout_us == 0 ||
        number_in("WATCHDOG_PID", own_pid) != own_pid)
        return;
    memcpy(watchdog->address.sun_path, path, strlen(path));
    if (path[0] == '@') /* an abstract socket */
        watchdog->address.sun_path[0] = '\0';
    watchdog->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    watchdog->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    watchdog->interval_ns = NB_MIN(timeout_us, UINT32_MAX) * 1000 / REPORTS_PER_TIMEOUT;
    watchdog->due_ns = 0;
}

void nb_watchdog_deinit(struct nb_watchdog *watchdog)
{
    nb_close(&watchdog->fd);
}

void nb_watchdog_feed(struct nb_watchdog *watchdog, uint64_t now_ns, bool is_healthy)
{
    static const char report[] = "WATCHDOG=1";
    if (now_ns < watchdog->due_ns)
        return;
    watchdog->due_ns = now_ns + watchdog->interval_ns;
    if (is_healthy)
        sendto(watchdog->fd, report, strlen(report), MSG_NOSIGNAL,
               (const struct sockaddr *)&watchdog->address, watchdog->address_size);
}
