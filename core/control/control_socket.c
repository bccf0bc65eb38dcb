#include "control/control_socket.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BACKLOG 64
#define PATIENCE_S 60

static bool make_address(const char *path, struct sockaddr_un *address, struct nb_error *error)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (size_t)snprintf(address->sun_path, sizeof(address->sun_path), "%s", path) <
               sizeof(address->sun_path) ||
           NB_FAIL(error, "--control: the path is too long for a socket; keep it to %zu bytes",
                   sizeof(address->sun_path) - 1);
}

/* Returns -1 and sets errno on failure. */
static int connect_to(const struct sockaddr_un *address)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0)
        nb_close(&fd);
    return fd;
}

/* ---- The agent's side ---- */

static bool clear_place(const struct sockaddr_un *address, struct nb_error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return NB_FAIL(error, "--control: %s is there already, and is no socket; give another path",
                       path);
    int fd = connect_to(address);
    const bool is_abandoned = fd < 0 && errno == ECONNREFUSED;
    nb_close(&fd);
    return (is_abandoned && unlink(path) == 0) ||
           NB_FAIL(error,
                   "--control: another program has the socket %s; stop it, or give another path",
                   path);
}

static bool watch(const struct nb_control *control, int fd, uint32_t events)
{
    return epoll_ctl(control->poll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = events}) == 0;
}

/* The file takes its mode from the socket, so it is never open to others. */
bool nb_control_init(struct nb_control *control, const char *path, struct nb_error *error)
{
    struct sockaddr_un address;
    if (!make_address(path, &address, error) || !clear_place(&address, error))
        return false;
    memset(control->clients, -1, sizeof(control->clients));
    control->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    control->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (control->listener >= 0 && fchmod(control->listener, S_IRUSR | S_IWUSR) == 0 &&
        bind(control->listener, (const struct sockaddr *)&address, sizeof(address)) == 0)
        control->path = path;
    return (control->path && listen(control->listener, BACKLOG) == 0 &&
            watch(control, control->listener, EPOLLIN)) ||
           NB_FAIL(error, "--control: cannot make the socket %s: %s; check the path", path,
                   strerror(errno));
}

void nb_control_deinit(struct nb_control *control)
{
    if (control->path)
        unlink(control->path);
    control->path = NULL;
    for (size_t i = 0; control->poll_fd >= 0 && i < NB_COUNT(control->clients); i++)
        nb_close(&control->clients[i]);
    nb_close(&control->listener);
    nb_close(&control->poll_fd);
}

static void accept_one(struct nb_control *control)
{
    struct ucred peer;
    int fd = accept4(control->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0 ||
        (peer.uid != 0 && peer.uid != geteuid()) || !watch(control, fd, EPOLLIN)) {
        nb_close(&fd);
        return;
    }
    size_t place = 0;
    while (place < NB_COUNT(control->clients) && control->clients[place] >= 0)
        place++;
    place = place < NB_COUNT(control->clients) ? place
                                               : control->accepted++ % NB_COUNT(control->clients);
    nb_close(&control->clients[place]);
    control->clients[place] = fd;
}

/* A request is sent in one write, and so arrives whole. */
int nb_control_next(struct nb_control *control, char request[NB_REQUEST_SIZE])
{
    accept_one(control);
    for (int *it = control->clients; it < control->clients + NB_COUNT(control->clients); it++) {
        const ssize_t size = *it < 0 ? 0 : read(*it, request, NB_REQUEST_SIZE);
        if (*it < 0 || (size < 0 && errno == EAGAIN))
            continue;
        const int client = *it;
        *it = -1;
        epoll_ctl(control->poll_fd, EPOLL_CTL_DEL, client, NULL);
        if (size > 0 && request[size - 1] == '\n') {
            request[size - 1] = '\0';
            return client;
        }
        nb_reply_line(client, false, "a request must be one short line");
    }
    return -1;
}

/* ---- Replies. A new socket's buffer holds any of them. ---- */

static bool send_bytes(void *reply, const void *bytes, size_t size)
{
    return send(((struct nb_reply *)reply)->fd, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
}

struct nb_writer *nb_reply_begin(struct nb_reply *reply, int client, bool has_succeeded)
{
    reply->fd = client;
    reply->writer = nb_writer_to(send_bytes, reply, reply->buffer, sizeof(reply->buffer));
    nb_writer_text(&reply->writer, has_succeeded ? "0\n" : "1\n");
    return &reply->writer;
}

void nb_reply_end(struct nb_reply *reply)
{
    nb_writer_flush(&reply->writer);
    nb_close(&reply->fd);
}

void nb_reply_line(int client, bool has_succeeded, const char *format, ...)
{
    char text[NB_ERROR_SIZE];
    struct nb_reply reply;
    va_list arguments;
    if (client < 0)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    nb_writer_text(nb_reply_begin(&reply, client, has_succeeded), text);
    nb_writer_text(&reply.writer, "\n");
    nb_reply_end(&reply);
}

/* ---- The client's side ---- */

static bool fail_to_connect(const char *path, struct nb_error *error)
{
    const bool is_absent = errno == ENOENT || errno == ECONNREFUSED;
    return NB_FAIL(error, "cannot reach an agent at %s: %s; %s", path, strerror(errno),
                   errno == EACCES ? "run as root, or as the agent's user"
                   : is_absent
                       ? "start the service, or give the --control PATH that the agent was given"
                       : "try again");
}

bool nb_control_ask(const char *path, const char *request, char *text, size_t capacity,
                    struct nb_error *error)
{
    const uint64_t deadline_ns = nb_clock_now_ns() + PATIENCE_S * NB_NS_PER_S;
    struct sockaddr_un address;
    if (!make_address(path, &address, error))
        return false;
    int fd = connect_to(&address);
    if (fd < 0)
        return fail_to_connect(path, error);
    size_t size = 0;
    ssize_t got = send(fd, text, (size_t)snprintf(text, capacity, "%s\n", request), MSG_NOSIGNAL);
    while (got > 0 && nb_wait_for_fd(fd, POLLIN, deadline_ns)) {
        got = read(fd, text + size, capacity - 1 - size);
        size += (size_t)NB_MAX(got, 0);
    }
    nb_close(&fd);
    text[size] = '\0';
    if (got > 0)
        return NB_FAIL(error, "the agent at %s has not answered in %d s; see its log", path,
                       PATIENCE_S);
    if (size < 2 || text[1] != '\n')
        return NB_FAIL(error, "the agent at %s has ended without an answer; see its log", path);
    const bool has_succeeded = text[0] == '0';
    memmove(text, text + 2, size - 1);
    return has_succeeded || NB_FAIL(error, "%s", nb_text_trim(text));
}
