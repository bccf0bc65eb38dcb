#include "net/connection.h"
#include "os/file.h"
#include "unit.h"

#include <arpa/inet.h>
#include <poll.h>

/* Listens on loopback, and never answers. */
static int listen_as(struct nb_endpoint *endpoint)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    struct nb_error error;
    char text[32];
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_true(bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 2) == 0 &&
                getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    snprintf(text, sizeof(text), "127.0.0.1:%u", ntohs(address.sin_port));
    assert_true(nb_endpoint_parse(text, endpoint, &error));
    return fd;
}

static bool is_called(int listener, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, timeout_ms) == 1;
}

TEST(a_connection_waits_while_another_has_the_dialer_and_then_reaches_its_own_server)
{
    struct nb_proxy proxy = {0};
    struct nb_route direct = {0};
    int listeners[] = {listen_as(&proxy.endpoint), listen_as(&direct.endpoint)};
    const struct nb_route tunnelled = {direct.endpoint, &proxy, NULL};
    struct nb_arena arena = test_arena(nb_dialer_size(&tunnelled, &direct));
    struct nb_dialer *dialer = nb_dialer_new(&arena, &tunnelled, &direct);
    struct nb_connection first;
    struct nb_connection second;
    struct nb_error error;
    nb_connection_init(&first, &tunnelled, dialer);
    nb_connection_init(&second, &direct, dialer);
    first.deadline_ns = second.deadline_ns = NB_NS_PER_S;

    assert_int_equal(nb_connection_open(&first, "", 0, &error), NB_PENDING);
    assert_int_equal(nb_connection_open(&second, "", 0, &error), NB_PENDING);
    assert_true(is_called(listeners[0], 10000) && !is_called(listeners[1], 0));
    assert_in_range(second.await.due_ns, 1, second.deadline_ns - 1);
    nb_connection_close(&first);
    assert_int_not_equal(nb_connection_open(&second, "", 0, &error), NB_FAILED);
    assert_true(is_called(listeners[1], 10000));
    nb_connection_close(&second);
    nb_close(&listeners[0]);
    nb_close(&listeners[1]);
}

RUN(T(a_connection_waits_while_another_has_the_dialer_and_then_reaches_its_own_server))
