#include "os/socket.h"

#include "os/clock.h"
#include "os/file.h"
#include "os/resolve.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

int nb_socket_wait(int fd, short events, const struct nb_wait *wait)
{
    struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = wait->cancel_fd, .events = POLLIN}};
    for (uint64_t now_ns; (now_ns = nb_clock_now_ns()) < wait->deadline_ns;) {
        int ready = poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(now_ns, wait->deadline_ns));
        if (ready < 0 && errno != EINTR)
            return 0;
        if (ready > 0) {
            errno = ECANCELED;
            return fds[0].revents;
        }
    }
    errno = ETIMEDOUT;
    return 0;
}

static bool await_connection(int fd, const struct nb_wait *wait)
{
    int cause = 0;
    socklen_t size = sizeof(cause);
    if (!nb_socket_wait(fd, POLLOUT, wait) || getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size))
        return false;
    errno = cause;
    return cause == 0;
}

static int connect_to(const struct addrinfo *address, const struct nb_wait *wait)
{
    const int on = 1;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (connect(fd, address->ai_addr, address->ai_addrlen) != 0 &&
        (errno != EINPROGRESS || !await_connection(fd, wait)))
        nb_close(&fd);
    return fd;
}

bool nb_socket_connect(const char *host, const char *port, const struct nb_wait *wait, int *fd,
                       struct nb_error *error)
{
    struct addrinfo *addresses;
    if (!nb_resolve(host, port, wait, &addresses, error))
        return false;

    *fd = -1;
    for (const struct addrinfo *next = addresses; next && *fd < 0; next = next->ai_next)
        *fd = connect_to(next, wait);
    int cause = errno;
    freeaddrinfo(addresses);
    if (*fd < 0 && cause == ECANCELED)
        return NB_FAIL(error, NB_CANCELLED);
    if (*fd < 0)
        return NB_FAIL(error, "%s; check the address, and that the receiver is running",
                       strerror(cause));
    return true;
}

int nb_flag_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void nb_flag_raise(int fd)
{
    eventfd_write(fd, 1);
}

bool nb_flag_take(int fd)
{
    eventfd_t count;
    return eventfd_read(fd, &count) == 0;
}
