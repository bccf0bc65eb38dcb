#include "net/socket.h"

#include "net/resolver.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Or the kernel would buffer megabytes of an upload, outside our budget. */
#define UNSENT_LIMIT (16 * 1024)

/* Replies are small, and this is about all that a peer can make us pay for before we hang up. */
#define UNREAD_LIMIT (8 * 1024)

#define IPV4_HEADERS 52 /* IP, and TCP with timestamps */
#define IPV6_HEADERS 72
#define SYN_OPTIONS 16
#define CLOSING_SEGMENTS 4
#define LOOKUP_BYTES 600 /* an estimate: two questions and their answers */

struct nb_wait nb_wait_from_now(uint32_t timeout_ms, struct nb_interlude *interlude)
{
    return (struct nb_wait){nb_clock_now_ns() + timeout_ms * NB_NS_PER_MS, interlude};
}

bool nb_socket_wait(int fd, short events, const struct nb_wait *wait)
{
    struct nb_interlude *interlude = wait->interlude;
    struct pollfd fds[] = {{.fd = fd, .events = events}, {.fd = interlude->fd, .events = POLLIN}};
    for (;;) {
        uint64_t now_ns = nb_clock_now_ns();
        uint64_t deadline_ns = NB_MIN(wait->deadline_ns, interlude->end_ns);
        if (now_ns >= deadline_ns)
            break;
        if (poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(now_ns, deadline_ns)) <= 0)
            continue;
        if (fds[1].revents)
            interlude->run(interlude);
        if (fds[0].revents)
            return true;
    }
    errno = ETIMEDOUT;
    return false;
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

/* Returns 0 or an errno. */
static int connect_to(const struct addrinfo *address, const struct nb_wait *wait, int *fd,
                      uint64_t *wire_bytes)
{
    *fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0)
        return errno;
    setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(*fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_LIMIT}, sizeof(int));
    setsockopt(*fd, SOL_SOCKET, SO_RCVBUF, &(int){UNREAD_LIMIT}, sizeof(int));
    if (connect(*fd, address->ai_addr, address->ai_addrlen) == 0 ||
        (errno == EINPROGRESS && await_connection(*fd, wait)))
        return 0;
    int cause = errno;
    *wire_bytes += nb_socket_close(fd);
    return cause;
}

bool nb_socket_connect(const char *host, const char *port, const struct nb_wait *wait, int *fd,
                       uint64_t *wire_bytes, struct nb_error *error)
{
    struct addrinfo *addresses;
    *wire_bytes += nb_host_is_address(host) ? 0 : LOOKUP_BYTES;
    if (!nb_resolve(host, port, wait, &addresses, error))
        return false;

    int cause = EADDRNOTAVAIL;
    for (const struct addrinfo *next = addresses; next && cause; next = next->ai_next) {
        /* One address that swallows packets must leave time for the others. */
        struct nb_wait share = *wait;
        share.deadline_ns -=
            next->ai_next ? (share.deadline_ns - NB_MIN(nb_clock_now_ns(), share.deadline_ns)) / 2
                          : 0;
        cause = connect_to(next, &share, fd, wire_bytes);
    }
    freeaddrinfo(addresses);
    return cause == 0 ||
           NB_FAIL(error, "%s; check the address, and that the server is running", strerror(cause));
}

static uint64_t header_size(int fd)
{
    int family = AF_INET6;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)});
    return family == AF_INET ? IPV4_HEADERS : IPV6_HEADERS;
}

uint64_t nb_socket_wire_bytes(int fd)
{
    struct tcp_info info = {0};
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof(info)}) != 0)
        return 0;
    return info.tcpi_bytes_sent + info.tcpi_bytes_received + SYN_OPTIONS +
           ((uint64_t)info.tcpi_segs_out + info.tcpi_segs_in) * header_size(fd);
}

bool nb_socket_has_backlog(int fd)
{
    int size = 0;
    return ioctl(fd, SIOCOUTQ, &size) == 0 && size > 0;
}

uint64_t nb_socket_close(int *fd)
{
    if (*fd < 0)
        return 0;
    uint64_t cost = nb_socket_wire_bytes(*fd) + CLOSING_SEGMENTS * header_size(*fd);
    /* It would go on being sent, uncounted, and might arrive beside its own retry. */
    if (nb_socket_has_backlog(*fd))
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    nb_close(fd);
    return cost;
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
