#include "web/http_server.h"

#include "net/socket.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <poll.h>

#define REQUEST_NS (5 * NB_NS_PER_S)

/* Closing on unread bytes would reset the connection, and might take the reply with it. */
#define LINGER_NS NB_NS_PER_S

#define SHORT_OF_FILES_MS 100

static void cut_off(struct nb_http_server *http_server, struct nb_client_connection *connection)
{
    http_server->counts.cut_off++;
    nb_socket_close(&connection->fd);
}

static void let_go(struct nb_http_server *http_server, struct nb_client_connection *connection)
{
    if (connection->request.status == 0)
        cut_off(http_server, connection);
    nb_close(&connection->fd);
}

/* With no place free, the one that has least time left makes way. So idle ones lock nobody out. */
static void admit(struct nb_http_server *http_server, const struct nb_listener *listener)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        poll(NULL, 0, errno == EAGAIN || errno == ECONNABORTED ? 0 : SHORT_OF_FILES_MS);
        return;
    }
    struct nb_client_connection *place = http_server->connections;
    for (struct nb_client_connection *it = place; it < http_server->connections + NB_CLIENT_LIMIT;
         it++) {
        if (place->fd >= 0 && (it->fd < 0 || it->deadline_ns < place->deadline_ns))
            place = it;
    }
    if (place->fd >= 0)
        let_go(http_server, place);
    place->fd = fd;
    place->listener = listener;
    place->deadline_ns = nb_clock_now_ns() + REQUEST_NS;
    nb_request_init(&place->request, &http_server->access_rules);
}

static void answer(struct nb_http_server *http_server, struct nb_client_connection *connection)
{
    const struct nb_request *request = &connection->request;
    nb_response_init(&http_server->answer, request, connection->fd, http_server->stop_fd);
    if (request->status == 200)
        connection->listener->answer(connection->listener->context, &http_server->answer);
    else
        nb_response_refuse(&http_server->answer, request->status, request->reason);
    if (!nb_response_end(&http_server->answer))
        cut_off(http_server, connection);
    else if (http_server->answer.status == 200)
        http_server->counts.answered++;
    else
        http_server->counts.refused++;
    connection->deadline_ns = nb_clock_now_ns() + LINGER_NS;
}

/* What has come is read before the time is looked at, since another's reply may have used it up. */
static void attend(struct nb_http_server *http_server, struct nb_client_connection *connection)
{
    char bytes[NB_KIB];
    ssize_t size;
    const bool was_answered = connection->request.status != 0;
    do {
        size = recv(connection->fd, bytes, sizeof(bytes), 0);
        nb_request_take(&connection->request, bytes, (size_t)NB_MAX(size, 0));
    } while (size > 0 && connection->request.status == 0);

    if (!was_answered && connection->request.status != 0)
        answer(http_server, connection);
    else if (size == 0 || (size < 0 && errno != EAGAIN))
        nb_close(&connection->fd);
    else if (nb_clock_now_ns() >= connection->deadline_ns)
        let_go(http_server, connection);
}

/* False when it is time to stop. */
static bool take_turn(struct nb_http_server *http_server)
{
    struct pollfd fds[1 + NB_LISTENER_COUNT + NB_CLIENT_LIMIT] = {
        {http_server->stop_fd, POLLIN, 0}};
    struct pollfd *const of_listeners = fds + 1;
    uint64_t deadline_ns = NB_NEVER;
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++)
        of_listeners[i] = (struct pollfd){http_server->listeners[i].fd, POLLIN, 0};
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++) {
        const struct nb_client_connection *it = &http_server->connections[i];
        of_listeners[NB_LISTENER_COUNT + i] = (struct pollfd){it->fd, POLLIN, 0};
        deadline_ns = it->fd < 0 ? deadline_ns : NB_MIN(deadline_ns, it->deadline_ns);
    }
    poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), deadline_ns));

    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++) {
        if (http_server->connections[i].fd >= 0)
            attend(http_server, &http_server->connections[i]);
    }
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++) {
        if (of_listeners[i].revents)
            admit(http_server, &http_server->listeners[i]);
    }
    return !fds[0].revents;
}

void nb_http_server_run(struct nb_http_server *http_server)
{
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++)
        http_server->connections[i].fd = -1;
    while (take_turn(http_server))
        continue;
    for (size_t i = 0; i < NB_CLIENT_LIMIT; i++)
        nb_close(&http_server->connections[i].fd);
}
