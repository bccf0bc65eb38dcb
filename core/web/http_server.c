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

static void cut_off(struct nb_porter *porter, struct nb_connection *connection)
{
    porter->counts.cut_off++;
    nb_socket_close(&connection->fd);
}

static void let_go(struct nb_porter *porter, struct nb_connection *connection)
{
    if (connection->request.status == 0)
        cut_off(porter, connection);
    nb_close(&connection->fd);
}

/* With no place free, the one that has least time left makes way. So idle ones lock nobody out. */
static void admit(struct nb_porter *porter, const struct nb_door *door)
{
    int fd = accept4(door->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        poll(NULL, 0, errno == EAGAIN || errno == ECONNABORTED ? 0 : SHORT_OF_FILES_MS);
        return;
    }
    struct nb_connection *place = porter->connections;
    for (struct nb_connection *it = place; it < porter->connections + NB_CONNECTION_LIMIT; it++) {
        if (place->fd >= 0 && (it->fd < 0 || it->deadline_ns < place->deadline_ns))
            place = it;
    }
    if (place->fd >= 0)
        let_go(porter, place);
    place->fd = fd;
    place->door = door;
    place->deadline_ns = nb_clock_now_ns() + REQUEST_NS;
    nb_request_init(&place->request, &porter->gate);
}

static void answer(struct nb_porter *porter, struct nb_connection *connection)
{
    const struct nb_request *request = &connection->request;
    nb_answer_init(&porter->answer, request, connection->fd, porter->stop_fd);
    if (request->status == 200)
        connection->door->answer(connection->door->context, &porter->answer);
    else
        nb_answer_refuse(&porter->answer, request->status, request->reason);
    if (!nb_answer_end(&porter->answer))
        cut_off(porter, connection);
    else if (porter->answer.status == 200)
        porter->counts.answered++;
    else
        porter->counts.refused++;
    connection->deadline_ns = nb_clock_now_ns() + LINGER_NS;
}

/* What has come is read before the time is looked at, since another's reply may have used it up. */
static void attend(struct nb_porter *porter, struct nb_connection *connection)
{
    char bytes[NB_KIB];
    ssize_t size;
    const bool was_answered = connection->request.status != 0;
    do {
        size = recv(connection->fd, bytes, sizeof(bytes), 0);
        nb_request_take(&connection->request, bytes, (size_t)NB_MAX(size, 0));
    } while (size > 0 && connection->request.status == 0);

    if (!was_answered && connection->request.status != 0)
        answer(porter, connection);
    else if (size == 0 || (size < 0 && errno != EAGAIN))
        nb_close(&connection->fd);
    else if (nb_clock_now_ns() >= connection->deadline_ns)
        let_go(porter, connection);
}

/* False when it is time to stop. */
static bool take_turn(struct nb_porter *porter)
{
    struct pollfd fds[1 + NB_DOOR_COUNT + NB_CONNECTION_LIMIT] = {{porter->stop_fd, POLLIN, 0}};
    struct pollfd *const of_doors = fds + 1;
    uint64_t deadline_ns = NB_NEVER;
    for (size_t i = 0; i < NB_DOOR_COUNT; i++)
        of_doors[i] = (struct pollfd){porter->doors[i].fd, POLLIN, 0};
    for (size_t i = 0; i < NB_CONNECTION_LIMIT; i++) {
        const struct nb_connection *it = &porter->connections[i];
        of_doors[NB_DOOR_COUNT + i] = (struct pollfd){it->fd, POLLIN, 0};
        deadline_ns = it->fd < 0 ? deadline_ns : NB_MIN(deadline_ns, it->deadline_ns);
    }
    poll(fds, NB_COUNT(fds), nb_clock_timeout_ms(nb_clock_now_ns(), deadline_ns));

    for (size_t i = 0; i < NB_CONNECTION_LIMIT; i++) {
        if (porter->connections[i].fd >= 0)
            attend(porter, &porter->connections[i]);
    }
    for (size_t i = 0; i < NB_DOOR_COUNT; i++) {
        if (of_doors[i].revents)
            admit(porter, &porter->doors[i]);
    }
    return !fds[0].revents;
}

void nb_porter_run(struct nb_porter *porter)
{
    for (size_t i = 0; i < NB_CONNECTION_LIMIT; i++)
        porter->connections[i].fd = -1;
    while (take_turn(porter))
        continue;
    for (size_t i = 0; i < NB_CONNECTION_LIMIT; i++)
        nb_close(&porter->connections[i].fd);
}
