#include "web/http_server.h"

#include "net/socket.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <poll.h>

#define REQUEST_NS (5 * NB_NS_PER_S) /* for a client to send its request */

/* How long to discard input after a response. Closing with unread input would reset the connection,
 * and the client might lose the response. */
#define LINGER_NS NB_NS_PER_S

#define ACCEPT_RETRY_MS 100 /* the pause when accept fails, as for lack of descriptors */

static void cut_off(struct nb_http_server *server, struct nb_client_connection *connection)
{
    server->counts.cut_off++;
    nb_socket_close(&connection->fd);
}

static void close_connection(struct nb_http_server *server, struct nb_client_connection *connection)
{
    if (connection->request.status == 0)
        cut_off(server, connection);
    nb_close(&connection->fd);
}

/* If no slot is free, closes the client with the least time left, so idle ones lock nobody out. */
static void accept_client(struct nb_http_server *server, const struct nb_listener *listener)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        poll(NULL, 0, errno == EAGAIN || errno == ECONNABORTED ? 0 : ACCEPT_RETRY_MS);
        return;
    }
    struct nb_client_connection *slot = server->connections;
    for (struct nb_client_connection *it = slot; it < server->connections + NB_CLIENT_LIMIT; it++) {
        if (slot->fd >= 0 && (it->fd < 0 || it->deadline_ns < slot->deadline_ns))
            slot = it;
    }
    if (slot->fd >= 0)
        close_connection(server, slot);
    slot->fd = fd;
    slot->listener = listener;
    slot->deadline_ns = nb_clock_now_ns() + REQUEST_NS;
    nb_request_init(&slot->request, &server->access_rules);
}

static void respond(struct nb_http_server *server, struct nb_client_connection *connection)
{
    const struct nb_request *request = &connection->request;
    nb_response_init(&server->response, request, connection->fd, server->stop_fd);
    if (request->status == 200)
        connection->listener->respond(connection->listener->context, &server->response);
    else
        nb_response_refuse(&server->response, request->status, request->reason);
    if (!nb_response_end(&server->response))
        cut_off(server, connection);
    else if (server->response.status == 200)
        server->counts.answered++;
    else
        server->counts.refused++;
    connection->deadline_ns = nb_clock_now_ns() + LINGER_NS;
}

/* Reads before checking the deadline, since another client's response may have used the time. */
static void serve_connection(struct nb_http_server *server, struct nb_client_connection *connection)
{
    char bytes[NB_KIB];
    ssize_t size;
    const bool was_answered = connection->request.status != 0;
    do {
        size = recv(connection->fd, bytes, sizeof(bytes), 0);
        nb_request_feed(&connection->request, bytes, (size_t)NB_MAX(size, 0));
    } while (size > 0 && connection->request.status == 0);

    if (!was_answered && connection->request.status != 0)
        respond(server, connection);
    else if (size == 0 || (size < 0 && errno != EAGAIN))
        nb_close(&connection->fd);
    else if (nb_clock_now_ns() >= connection->deadline_ns)
        close_connection(server, connection);
}

/* Returns false when the server must stop. */
static bool poll_once(struct nb_http_server *server)
{
    struct pollfd fds[1 + NB_LISTENER_COUNT + NB_CLIENT_LIMIT] = {{server->stop_fd, POLLIN, 0}};
    struct pollfd *const listener_fds = fds + 1;
    uint64_t deadline_ns = NB_NEVER;
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++)
        listener_fds[i] = (struct pollfd){server->listeners[i].fd, POLLIN, 0};
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++) {
        const struct nb_client_connection *it = &server->connections[i];
        listener_fds[NB_LISTENER_COUNT + i] = (struct pollfd){it->fd, POLLIN, 0};
        deadline_ns = it->fd < 0 ? deadline_ns : NB_MIN(deadline_ns, it->deadline_ns);
    }
    poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), deadline_ns));

    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++) {
        if (server->connections[i].fd >= 0)
            serve_connection(server, &server->connections[i]);
    }
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++) {
        if (listener_fds[i].revents)
            accept_client(server, &server->listeners[i]);
    }
    return !fds[0].revents;
}

void nb_http_server_run(struct nb_http_server *server)
{
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++)
        server->connections[i].fd = -1;
    while (poll_once(server))
        continue;
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++)
        nb_close(&server->connections[i].fd);
}
