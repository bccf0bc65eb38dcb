#include "web/response.h"

#include "base/text.h"
#include "os/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* How long a client may keep us waiting: at a stretch, and in all. */
#define STALL_NS (3 * NB_NS_PER_S)
#define PATIENCE_NS (30 * NB_NS_PER_S)

#define CRLF "\r\n"

static bool await_client(struct nb_response *answer)
{
    struct pollfd fds[] = {{answer->fd, POLLOUT, 0}, {answer->stop_fd, POLLIN, 0}};
    const uint64_t start_ns = nb_clock_now_ns();
    poll(fds, NB_COUNT(fds),
         nb_clock_timeout_ms(start_ns, start_ns + NB_MIN(STALL_NS, answer->patience_ns)));
    uint64_t waited_ns = nb_clock_now_ns() - start_ns;
    answer->patience_ns -= NB_MIN(waited_ns, answer->patience_ns);
    return fds[0].revents && !fds[1].revents;
}

/* All is sent as if more followed, until the connection is shut. */
static bool send_all(struct nb_response *answer, const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t sent = send(answer->fd, bytes, size, MSG_NOSIGNAL | MSG_MORE);
        if (sent < 0 && (errno != EAGAIN || !await_client(answer)))
            return false;
        bytes += NB_MAX(sent, 0);
        size -= (size_t)NB_MAX(sent, 0);
    }
    return true;
}

/* In chunks, so that a reply which is cut short does not pass for a whole one. */
static bool send_body(void *context, const void *bytes, size_t size)
{
    struct nb_response *answer = context;
    char head[24];
    snprintf(head, sizeof(head), "%zx" CRLF, size);
    if (answer->request->is_head)
        return true;
    if (answer->request->is_http10)
        return send_all(answer, bytes, size);
    return send_all(answer, head, strlen(head)) && send_all(answer, bytes, size) &&
           send_all(answer, CRLF, strlen(CRLF));
}

void nb_response_init(struct nb_response *answer, const struct nb_request *request, int fd,
                      int stop_fd)
{
    answer->request = request;
    answer->fd = fd;
    answer->stop_fd = stop_fd;
    answer->patience_ns = PATIENCE_NS;
    answer->writer = nb_writer_to(send_body, answer, answer->buffer, sizeof(answer->buffer));
}

bool nb_response_begin(struct nb_response *answer, uint16_t status, const char *media_type,
                       const char *fields)
{
    char head[640];
    int size = snprintf(head, sizeof(head),
                        "HTTP/1.1 %u %s" CRLF "Content-Type: %s" CRLF "%s%sConnection: close" CRLF
                        "Cache-Control: no-store" CRLF "X-Content-Type-Options: nosniff" CRLF
                        "Cross-Origin-Resource-Policy: same-origin" CRLF
                        "Content-Security-Policy: frame-ancestors 'none'" CRLF CRLF,
                        status, status == 200 ? "OK" : "Refused", media_type, fields,
                        answer->request->is_http10 ? "" : "Transfer-Encoding: chunked" CRLF);
    answer->status = status;
    answer->writer.failed |= !send_all(answer, head, (size_t)size);
    return !answer->request->is_head && !answer->writer.failed;
}

void nb_response_refuse(struct nb_response *answer, uint16_t status, const char *reason)
{
    char text[sizeof(struct nb_error)];
    const char *fields = status == 401   ? "WWW-Authenticate: Basic realm=\"nanobee\"" CRLF
                         : status == 405 ? "Allow: GET, HEAD" CRLF
                                         : "";
    nb_response_begin(answer, status, "text/plain; charset=utf-8", fields);
    nb_writer_put(&answer->writer, text, nb_text_clean(reason, strlen(reason), text, sizeof(text)));
    nb_writer_text(&answer->writer, "\n");
}

/* A client that has closed its end answers the head, once that goes out, with a reset. */
bool nb_response_is_awaited(struct nb_response *answer)
{
    struct pollfd fds[] = {{answer->fd, 0, 0}, {answer->stop_fd, POLLIN, 0}};
    answer->writer.failed |= poll(fds, NB_COUNT(fds), 0) > 0;
    return !answer->writer.failed;
}

bool nb_response_end(struct nb_response *answer)
{
    return nb_writer_flush(&answer->writer) && send_body(answer, "", 0) &&
           shutdown(answer->fd, SHUT_WR) == 0;
}
