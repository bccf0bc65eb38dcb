#include "web/response.h"

#include "base/text.h"
#include "os/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* How long a client may keep us waiting: at one time, and over a whole response. */
#define STALL_NS (3 * NB_NS_PER_S)
#define TOTAL_WAIT_NS (30 * NB_NS_PER_S)

#define CRLF "\r\n"

static bool await_client(struct nb_response *response)
{
    struct pollfd fds[] = {{response->fd, POLLOUT, 0}, {response->stop_fd, POLLIN, 0}};
    const uint64_t start_ns = nb_clock_now_ns();
    poll(fds, NB_COUNT(fds),
         nb_clock_timeout_ms(start_ns, start_ns + NB_MIN(STALL_NS, response->wait_left_ns)));
    uint64_t waited_ns = nb_clock_now_ns() - start_ns;
    response->wait_left_ns -= NB_MIN(waited_ns, response->wait_left_ns);
    return fds[0].revents && !fds[1].revents;
}

/* MSG_MORE makes the kernel fill its packets. The shutdown at the end sends the last one. */
static bool send_all(struct nb_response *response, const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t sent = send(response->fd, bytes, size, MSG_NOSIGNAL | MSG_MORE);
        if (sent < 0 && (errno != EAGAIN || !await_client(response)))
            return false;
        bytes += NB_MAX(sent, 0);
        size -= (size_t)NB_MAX(sent, 0);
    }
    return true;
}

/* Uses chunked encoding, so that a client can tell a truncated response from a complete one. */
static bool send_body(void *context, const void *bytes, size_t size)
{
    struct nb_response *response = context;
    char head[24];
    snprintf(head, sizeof(head), "%zx" CRLF, size);
    if (response->request->is_head)
        return true;
    if (response->request->is_http10)
        return send_all(response, bytes, size);
    return send_all(response, head, strlen(head)) && send_all(response, bytes, size) &&
           send_all(response, CRLF, strlen(CRLF));
}

void nb_response_init(struct nb_response *response, const struct nb_request *request, int fd,
                      int stop_fd)
{
    response->request = request;
    response->fd = fd;
    response->stop_fd = stop_fd;
    response->wait_left_ns = TOTAL_WAIT_NS;
    response->writer =
        nb_writer_to(send_body, response, response->buffer, sizeof(response->buffer));
}

bool nb_response_begin(struct nb_response *response, uint16_t status, const char *media_type,
                       const char *fields)
{
    char head[640];
    int size = snprintf(head, sizeof(head),
                        "HTTP/1.1 %u %s" CRLF "Content-Type: %s" CRLF "%s%sConnection: close" CRLF
                        "Cache-Control: no-store" CRLF "X-Content-Type-Options: nosniff" CRLF
                        "Cross-Origin-Resource-Policy: same-origin" CRLF
                        "Content-Security-Policy: frame-ancestors 'none'" CRLF CRLF,
                        status, status == 200 ? "OK" : "Refused", media_type, fields,
                        response->request->is_http10 ? "" : "Transfer-Encoding: chunked" CRLF);
    response->status = status;
    response->writer.failed |= !send_all(response, head, (size_t)size);
    return !response->request->is_head && !response->writer.failed;
}

void nb_response_refuse(struct nb_response *response, uint16_t status, const char *reason)
{
    char text[sizeof(struct nb_error)];
    const char *fields = status == 401   ? "WWW-Authenticate: Basic realm=\"nanobee\"" CRLF
                         : status == 405 ? "Allow: GET, HEAD" CRLF
                                         : "";
    nb_response_begin(response, status, "text/plain; charset=utf-8", fields);
    nb_writer_put(&response->writer, text,
                  nb_text_clean(reason, strlen(reason), text, sizeof(text)));
    nb_writer_text(&response->writer, "\n");
}

/* A client that has closed its socket answers our first packet with a reset, which poll reports. */
bool nb_response_has_client(struct nb_response *response)
{
    struct pollfd fds[] = {{response->fd, 0, 0}, {response->stop_fd, POLLIN, 0}};
    response->writer.failed |= poll(fds, NB_COUNT(fds), 0) > 0;
    return !response->writer.failed;
}

bool nb_response_end(struct nb_response *response)
{
    return nb_writer_flush(&response->writer) && send_body(response, "", 0) &&
           shutdown(response->fd, SHUT_WR) == 0;
}
