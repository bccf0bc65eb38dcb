/* The count of bytes on the wire, against this kernel's own count. */
#include "net/socket.h"
#include "unit.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/syscall.h>

static bool is_before_4_19;

/* Takes the C library's place, to cut tcp_info short as an older kernel does. */
int getsockopt(int fd, int level, int name, void *value, socklen_t *size) /* NOLINT */
{
    if (is_before_4_19 && level == IPPROTO_TCP && name == TCP_INFO)
        *size = offsetof(struct tcp_info, tcpi_delivery_rate) + sizeof(uint64_t);
    return (int)syscall(SYS_getsockopt, fd, level, name, value, size);
}

TEST(an_older_kernel_gives_the_same_count)
{
    static const uint8_t bytes[3000];
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *name = (struct sockaddr *)&address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(bind(listener, name, sizeof(address)) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &(socklen_t){sizeof(address)}) == 0 &&
                connect(fd, name, sizeof(address)) == 0);
    assert_int_equal(nb_socket_send(fd, bytes, sizeof(bytes)), sizeof(bytes));
    while (nb_socket_has_unacknowledged_bytes(fd))
        usleep(1000);
    const uint64_t exact = nb_socket_wire_bytes(fd);
    is_before_4_19 = true;
    assert_true(exact > sizeof(bytes));
    assert_in_range(nb_socket_wire_bytes(fd), exact, exact + 1); /* the SYN counts as a byte */
    close(fd);
    close(listener);
}

RUN(T(an_older_kernel_gives_the_same_count))
