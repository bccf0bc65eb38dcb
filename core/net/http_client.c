#include "net/http_client.h"

#include "base/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* How long to wait for "100 Continue", which a server that ignores "Expect" never sends. */
#define CONTINUE_NS (3 * NB_NS_PER_S)

/* The bytes of a chunk's size line and ending, and of the final empty chunk. */
#define CHUNK_FRAMING (sizeof("0000\r\n\r\n0\r\n\r\n"))

void nb_http_client_keep_alive(struct nb_http_client *http)
{
    uint8_t byte;
    size_t size;
    struct nb_error ignored;
    if (http->connection->state == NB_OPEN &&
        (!nb_connection_receive(http->connection, &byte, 1, &size, &ignored) || size > 0))
        nb_connection_close(http->connection);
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

bool nb_http_client_start(struct nb_http_client *http, const struct nb_http_request *request,
                          uint64_t now_ns, struct nb_error *error)
{
    static const char agent[] = "nanobee/" NB_VERSION;
    const struct nb_endpoint *endpoint = &http->connection->route->endpoint;
    char *head = (char *)http->buffer;
    const size_t capacity = sizeof(http->buffer) - 2;
    char length[24];
    snprintf(length, sizeof(length), "%" PRIu64, request->body_size);
    snprintf(head, capacity, "%s %s%s HTTP/1.1\r\n", request->method,
             request->is_whole_path ? "" : endpoint->path, request->path);
    http->is_chunked = request->body_size == NB_HTTP_CHUNKED;
    /* clang-format off */
    const char *const fields[] = {
        "Host", endpoint->authority,
        "User-Agent", agent,
        "Content-Length", request->body_size > 0 && !http->is_chunked ? length : NULL,
        "Transfer-Encoding", http->is_chunked ? "chunked" : NULL,
        "Expect", request->expects_continue ? "100-continue" : NULL,
        NULL,
    };
    /* clang-format on */
    if (!nb_http_add_fields(head, capacity, fields) ||
        !nb_http_add_fields(head, capacity, request->fields) ||
        !nb_http_add_fields(head, capacity, request->extra_fields))
        return NB_FAIL(error, "the request's headers are too long; give fewer");

    nb_http_reply_init(&http->reply);
    http->continue_ns = request->expects_continue ? now_ns + CONTINUE_NS : 0;
    http->is_sent = http->is_flushing = false;
    http->sent = 0;
    http->used = (size_t)(stpcpy(head + strlen(head), "\r\n") - head);
    nb_http_client_feed(http, "", 0, request->body_size == 0);
    return true;
}

void nb_http_client_feed(struct nb_http_client *http, const void *bytes, size_t size, bool is_last)
{
    http->piece = bytes;
    http->piece_size = size;
    http->has_last_piece = is_last;
}

static bool is_drained(const struct nb_http_client *http)
{
    return http->used == 0 && http->piece_size == 0;
}

bool nb_http_client_needs_piece(const struct nb_http_client *http)
{
    return is_drained(http) && !http->has_last_piece && http->continue_ns == 0 &&
           http->reply.status == 0;
}

/* Moves as much of the piece into the buffer as fits. */
static void fill(struct nb_http_client *http)
{
    struct nb_writer out = nb_writer_over(http->buffer, sizeof(http->buffer));
    out.size = http->used;
    if (http->continue_ns != 0 || out.size + CHUNK_FRAMING >= out.capacity)
        return;
    const size_t size = NB_MIN(http->piece_size, out.capacity - out.size - CHUNK_FRAMING);
    if (http->is_chunked && size > 0)
        nb_writer_format(&out, "%zx\r\n", size);
    nb_writer_put(&out, http->piece, size);
    if (http->is_chunked && size > 0)
        nb_writer_text(&out, "\r\n");
    http->piece += size;
    http->piece_size -= size;
    if (http->is_chunked && http->has_last_piece && http->piece_size == 0) {
        nb_writer_text(&out, "0\r\n\r\n");
        http->is_chunked = false;
    }
    http->used = out.size;
}

static void send_some(struct nb_http_client *http)
{
    for (size_t size = 1; size > 0;) {
        if (!http->is_flushing)
            fill(http);
        size = http->used > 0 ? nb_connection_send(http->connection, http->buffer + http->sent,
                                                   http->used - http->sent)
                              : 0;
        http->sent += size;
        http->is_flushing = http->sent < http->used;
        if (!http->is_flushing)
            http->sent = http->used = 0;
    }
    http->is_sent = is_drained(http) && http->has_last_piece && !http->is_chunked;
}

enum nb_progress nb_http_client_step(struct nb_http_client *http, uint64_t now_ns,
                                     struct nb_error *error)
{
    struct nb_connection *connection = http->connection;
    if (!receive_some(http, error))
        return NB_FAILED;
    if (http->reply.is_complete) {
        if (http->reply.must_close || !http->is_sent)
            nb_connection_close(connection);
        return NB_DONE;
    }
    if (http->reply.got_continue || now_ns >= NB_MIN(http->continue_ns, connection->deadline_ns))
        http->continue_ns = 0;
    if (http->reply.status == 0)
        send_some(http);
    if (nb_http_client_needs_piece(http)) {
        connection->await = (struct nb_await){-1, 0, now_ns};
        return NB_PENDING;
    }
    const enum nb_progress progress =
        nb_connection_await(connection, http->used > 0 && http->reply.status == 0, now_ns, error);
    if (http->continue_ns != 0)
        connection->await.due_ns = NB_MIN(connection->await.due_ns, http->continue_ns);
    return progress;
}
