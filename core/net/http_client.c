#include "net/http_client.h"

#include "os/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CONTINUE_NS (3 * NB_NS_PER_S)

/* A chunk is framed where it lies in the buffer: its size, its bytes, and perhaps the last chunk.
 */
#define CHUNK_HEAD_SIZE (sizeof("0000\r\n") - 1)
#define CHUNK_TAIL "\r\n"
#define LAST_CHUNK "0\r\n\r\n"
#define CHUNK_ROOM (sizeof(CHUNK_TAIL LAST_CHUNK))

void nb_http_tend(struct nb_http_client *http)
{
    uint8_t byte;
    size_t size;
    struct nb_error ignored;
    if (http->connection->fd >= 0 &&
        (!nb_connection_receive(http->connection, &byte, 1, &size, &ignored) || size > 0))
        nb_connection_close(http->connection);
}

bool nb_http_open(struct nb_http_client *http, const struct nb_wait *wait, struct nb_error *error)
{
    nb_http_tend(http);
    return http->connection->fd >= 0 ||
           nb_connection_open(http->connection, "http/1.1", wait, error);
}

static bool receive_some(struct nb_http_client *http, struct nb_error *error)
{
    uint8_t bytes[1024];
    size_t size;
    struct nb_http_reply *reply = &http->reply;
    bool alive = nb_connection_receive(http->connection, bytes, sizeof(bytes), &size, error);
    nb_http_receive(reply, bytes, size);
    if (!alive)
        nb_http_receive_end(reply);

    const char *remedy =
        http->connection->tls ? "check the port" : "check the port, or use https://";
    if (reply->failure)
        return NB_FAIL(error, "%s; %s", reply->failure, remedy);
    if (!alive && !reply->is_complete && !error->message[0])
        nb_error_set(error, "it closed the connection; see the server's log, or %s", remedy);
    return alive || reply->is_complete;
}

static bool flush(struct nb_http_client *http, const struct nb_wait *wait, struct nb_error *error)
{
    for (size_t done = 0; done < http->used;) {
        if (!nb_connection_wait(http->connection, true, wait, error) || !receive_some(http, error))
            return false;
        if (http->reply.status != 0)
            break;
        done += nb_connection_send(http->connection, http->buffer + done, http->used - done);
    }
    http->used = 0;
    return true;
}

/* A server that does not know the question is sent the body all the same. */
static bool await_leave(struct nb_http_client *http, const struct nb_wait *wait,
                        struct nb_error *error)
{
    struct nb_wait moment = {NB_MIN(wait->deadline_ns, nb_clock_now_ns() + CONTINUE_NS),
                             wait->interlude};
    while (!http->reply.said_continue && http->reply.status == 0 &&
           nb_connection_wait(http->connection, false, &moment, error)) {
        if (!receive_some(http, error))
            return false;
    }
    return true;
}

bool nb_http_begin(struct nb_http_client *http, const struct nb_http_request *request,
                   const struct nb_wait *wait, struct nb_error *error)
{
    static const char agent[] = "nanobee/" NB_VERSION;
    const struct nb_endpoint *endpoint = &http->connection->route->endpoint;
    char *head = (char *)http->buffer;
    const size_t capacity = sizeof(http->buffer) - 2;
    char length[24];
    snprintf(length, sizeof(length), "%" PRIu64, request->body_size);
    snprintf(head, capacity, "%s %s%s HTTP/1.1\r\n", request->method, endpoint->path,
             request->path);
    http->is_chunked = request->body_size == NB_HTTP_CHUNKED;
    /* clang-format off */
    const char *const fields[] = {
        "Host", endpoint->authority,
        "User-Agent", agent,
        "Content-Length", request->body_size > 0 && !http->is_chunked ? length : NULL,
        "Transfer-Encoding", http->is_chunked ? "chunked" : NULL,
        "Expect", request->asks_first ? "100-continue" : NULL,
        NULL,
    };
    /* clang-format on */
    if (!nb_http_add_fields(head, capacity, fields) ||
        !nb_http_add_fields(head, capacity, request->fields) ||
        !nb_http_add_fields(head, capacity, request->more))
        return NB_FAIL(error, "the request's headers are too long; give fewer");

    nb_http_reply_init(&http->reply);
    http->is_sent = false;
    http->used = (size_t)(stpcpy(head + strlen(head), "\r\n") - head);
    if (!request->asks_first && !http->is_chunked)
        return true;
    return flush(http, wait, error) && (!request->asks_first || await_leave(http, wait, error));
}

static void append(struct nb_http_client *http, const void *bytes, size_t size)
{
    memcpy(http->buffer + http->used, bytes, size);
    http->used += size;
}

static void close_chunk(struct nb_http_client *http)
{
    char head[24];
    if (!http->is_chunked || http->used == 0)
        return;
    snprintf(head, sizeof(head), "%04zx\r\n", http->used - CHUNK_HEAD_SIZE);
    memcpy(http->buffer, head, CHUNK_HEAD_SIZE);
    append(http, CHUNK_TAIL, strlen(CHUNK_TAIL));
}

bool nb_http_write(struct nb_http_client *http, const void *bytes, size_t size,
                   const struct nb_wait *wait, struct nb_error *error)
{
    const size_t capacity = sizeof(http->buffer) - CHUNK_ROOM;
    for (size_t done = 0, part; done < size && http->reply.status == 0; done += part) {
        if (http->is_chunked && http->used == 0)
            http->used = CHUNK_HEAD_SIZE;
        part = NB_MIN(size - done, capacity - NB_MIN(http->used, capacity));
        append(http, (const uint8_t *)bytes + done, part);
        if (http->used < capacity)
            continue;
        close_chunk(http);
        if (!flush(http, wait, error))
            return false;
    }
    return true;
}

bool nb_http_end(struct nb_http_client *http, const struct nb_wait *wait, struct nb_error *error)
{
    close_chunk(http);
    if (http->is_chunked)
        append(http, LAST_CHUNK, strlen(LAST_CHUNK));
    if (http->reply.status == 0 && !flush(http, wait, error))
        return false;
    http->is_sent = http->reply.status == 0;
    return true;
}

bool nb_http_read_reply(struct nb_http_client *http, const struct nb_wait *wait,
                        struct nb_error *error)
{
    while (!http->reply.is_complete) {
        if (!nb_connection_wait(http->connection, false, wait, error) || !receive_some(http, error))
            return false;
    }
    if (http->reply.closes || !http->is_sent)
        nb_connection_close(http->connection);
    return true;
}
