#include "net/socket.h"

#include "os/file.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* In bytes. With no limit, the kernel would buffer megabytes of an upload outside our budget. */
#define UNSENT_LIMIT (16 * 1024)

/* In bytes. Replies are small, and this bounds what a peer can make us pay for before we close. */
#define UNREAD_LIMIT (8 * 1024)

#define IPV4_HEADERS 52 /* bytes of IP header, and of TCP header with timestamps */
#define IPV6_HEADERS 72
#define SYN_OPTIONS 16     /* extra bytes in the SYN and the SYN-ACK together */
#define CLOSING_SEGMENTS 4 /* a FIN and an ACK in each direction */

enum nb_progress nb_socket_connect(const struct addrinfo *address, int *fd)
{
    if (*fd < 0) {
        *fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (*fd < 0)
            return NB_FAILED;
        setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(*fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){UNSENT_LIMIT}, sizeof(int));
        setsockopt(*fd, SOL_SOCKET, SO_RCVBUF, &(int){UNREAD_LIMIT}, sizeof(int));
    }
    if (connect(*fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EISCONN)
        return NB_DONE;
    return errno == EINPROGRESS || errno == EALREADY ? NB_PENDING : NB_FAILED;
}

static ssize_t io_result(ssize_t result)
{
    return result > 0 ? result : result < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

ssize_t nb_socket_send(int fd, const uint8_t *bytes, size_t size)
{
    return io_result(send(fd, bytes, size, MSG_NOSIGNAL));
}

ssize_t nb_socket_receive(int fd, uint8_t *bytes, size_t capacity)
{
    return io_result(recv(fd, bytes, capacity, 0));
}

static uint64_t header_size(int fd)
{
    int family = AF_INET6;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(family)});
    return family == AF_INET ? IPV4_HEADERS : IPV6_HEADERS;
}

/* Before Linux 4.19 there is no count of the bytes sent. They are those that are acknowledged or on
 * their way, and at most a full segment for each retransmission. */
static uint64_t estimate_bytes_sent(int fd, const struct tcp_info *info)
{
    int queued = 0;
    int unsent = 0;
    ioctl(fd, SIOCOUTQ, &queued);
    ioctl(fd, SIOCOUTQNSD, &unsent);
    const uint64_t once = info->tcpi_bytes_acked + (uint64_t)NB_MAX(queued - unsent, 0);
    return once + NB_MIN(info->tcpi_snd_mss, once) * info->tcpi_total_retrans;
}

uint64_t nb_socket_wire_bytes(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) != 0)
        return 0;
    if (size <= offsetof(struct tcp_info, tcpi_bytes_sent))
        info.tcpi_bytes_sent = estimate_bytes_sent(fd, &info);
    return info.tcpi_bytes_sent + info.tcpi_bytes_received + SYN_OPTIONS +
           ((uint64_t)info.tcpi_segs_out + info.tcpi_segs_in) * header_size(fd);
}

bool nb_socket_has_unacknowledged_bytes(int fd)
{
    int size = 0;
    return ioctl(fd, SIOCOUTQ, &size) == 0 && size > 0;
}

uint64_t nb_socket_close(int *fd)
{
    if (*fd < 0)
        return 0;
    uint64_t cost = nb_socket_wire_bytes(*fd) + CLOSING_SEGMENTS * header_size(*fd);
    /* Reset, or the kernel would keep sending: uncounted, and perhaps duplicating a retry. */
    if (nb_socket_has_unacknowledged_bytes(*fd))
        setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    nb_close(fd);
    return cost;
}
