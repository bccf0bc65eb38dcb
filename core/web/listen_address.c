#include "web/listen_address.h"

#include "base/option_values.h"
#include "os/file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* In bytes. The kernel holds these buffers for each connection, outside our memory budget. */
#define SEND_BUFFER (32 * 1024)
#define RECEIVE_BUFFER (8 * 1024)
#define ACCEPT_QUEUE_LENGTH 16

static bool read_host(char *host, uint16_t port, struct nb_listen_address *address)
{
    size_t length = strlen(host);
    const char *plain = length == 0 || strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host;
    snprintf(address->text, sizeof(address->text), "%.47s:%u", plain, port);
    if (length < 2 || host[0] != '[' || host[length - 1] != ']') {
        address->v4 = (struct sockaddr_in){AF_INET, .sin_port = htons(port)};
        return inet_pton(AF_INET, plain, &address->v4.sin_addr) == 1;
    }
    host[length - 1] = '\0';
    address->v6 = (struct sockaddr_in6){AF_INET6, .sin6_port = htons(port)};
    return inet_pton(AF_INET6, host + 1, &address->v6.sin6_addr) == 1;
}

bool nb_listen_address_parse(const char *text, uint16_t default_port,
                             struct nb_listen_address *address, struct nb_error *error)
{
    const char *colon = strrchr(text, ':');
    bool is_port = text[0] && text[strspn(text, "0123456789")] == '\0';
    const char *port = is_port ? text : colon && !strchr(colon, ']') ? colon + 1 : NULL;
    uint64_t number = default_port;
    char host[64];
    snprintf(host, sizeof(host), "%.*s", is_port ? 0 : port ? (int)(colon - text) : 63, text);
    return ((!port || nb_value_number(port, 1, UINT16_MAX, &number, error)) &&
            read_host(host, (uint16_t)number, address)) ||
           NB_FAIL(error,
                   "'%.60s' will not do; give PORT, or an address as in 0.0.0.0:%u or [::1]:%u",
                   text, default_port, default_port);
}

bool nb_listen_address_is_loopback(const struct nb_listen_address *address)
{
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> 24 == 127
               : memcmp(&address->v6.sin6_addr, &in6addr_loopback, sizeof(in6addr_loopback)) == 0;
}

int nb_listen(const struct nb_listen_address *address, struct nb_error *error)
{
    const int family = address->any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER}, sizeof(int));
    }
    socklen_t size = family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
    if (fd >= 0 && bind(fd, &address->any, size) == 0 && listen(fd, ACCEPT_QUEUE_LENGTH) == 0)
        return fd;
    nb_error_set(error, "cannot listen on %s: %s; %s", address->text, strerror(errno),
                 errno == EADDRINUSE || errno == EACCES ? "choose another port"
                                                        : "give an address that this device has");
    nb_close(&fd);
    return -1;
}
