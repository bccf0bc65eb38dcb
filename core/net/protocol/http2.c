#include "net/protocol/http2.h"

#include "base/cursor.h"

#include <assert.h>
#include <string.h>

enum {
    DATA,
    HEADERS,
    PRIORITY,
    RST_STREAM,
    SETTINGS,
    PUSH_PROMISE,
    PING,
    GOAWAY,
    WINDOW_UPDATE,
    CONTINUATION
};
enum {
    END_STREAM = 0x01,
    ACK = 0x01,
    END_HEADERS = 0x04,
    PADDED = 0x08,
    PRIORITISED = 0x20
};
enum {
    ENABLE_PUSH = 2,
    INITIAL_WINDOW_SIZE = 4,
    MAX_FRAME_SIZE = 5
};
enum {
    REFUSED_STREAM = 7,
    CANCEL = 8
};

#define DEFAULT_WINDOW 65535
#define STREAM_MASK 0x7fffffffU

/* The bytes of `output` that a request may fill. The rest is kept for control frames. */
#define SEND_LIMIT 4096

#define MALFORMED "it broke the HTTP/2 protocol"

struct frame {
    uint32_t size;
    uint8_t type, flags;
    uint32_t stream;
    struct nb_cursor payload;
};

static void fail(struct nb_h2 *h2, const char *why)
{
    if (!h2->failure)
        h2->failure = why;
}

/* ---- Sending ---- */

static uint8_t *put_be(uint8_t *out, uint32_t value, size_t size)
{
    while (size-- > 0)
        *out++ = (uint8_t)(value >> (8 * size));
    return out;
}

static void queue(struct nb_h2 *h2, uint8_t type, uint8_t flags, uint32_t stream,
                  const uint8_t *payload, size_t size)
{
    if (NB_H2_HEADER_SIZE + size > sizeof(h2->output) - h2->output_size) {
        fail(h2, "it keeps asking for answers without reading them");
        return;
    }
    uint8_t *out = put_be(h2->output + h2->output_size, (uint32_t)size, 3);
    *out++ = type;
    *out++ = flags;
    out = put_be(out, stream, 4);
    if (size > 0)
        memcpy(out, payload, size);
    h2->output_size += NB_H2_HEADER_SIZE + size;
}

static void queue_number(struct nb_h2 *h2, uint8_t type, uint32_t stream, uint32_t number)
{
    uint8_t payload[4];
    put_be(payload, number, sizeof(payload));
    queue(h2, type, 0, stream, payload, sizeof(payload));
}

void nb_h2_init(struct nb_h2 *h2)
{
    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    static const uint8_t no_push[] = {0, ENABLE_PUSH, 0, 0, 0, 0};
    memset(h2, 0, sizeof(*h2));
    h2->send_window = h2->initial_stream_window = DEFAULT_WINDOW;
    nb_hpack_init(&h2->hpack);
    h2->output_size = sizeof(preface) - 1;
    memcpy(h2->output, preface, h2->output_size);
    queue(h2, SETTINGS, 0, 0, no_push, sizeof(no_push));
}

bool nb_h2_can_request(const struct nb_h2 *h2)
{
    return !h2->failure && !h2->going_away && h2->state != NB_H2_WAITING &&
           h2->stream < STREAM_MASK;
}

void nb_h2_request(struct nb_h2 *h2, const struct nb_h2_request *request)
{
    assert(nb_h2_can_request(h2));
    h2->state = NB_H2_WAITING;
    h2->stream += h2->stream == 0 ? 1 : 2;
    h2->stream_window = h2->initial_stream_window;
    h2->request = *request;
    h2->body_sent = h2->frames_sent = 0;

    uint8_t block[SEND_LIMIT];
    size_t size = nb_hpack_encode(request->fields, block, sizeof(block));
    if (size == 0)
        fail(h2, "the request's headers are too long");
    else
        queue(h2, HEADERS, END_HEADERS | (request->body_size ? 0 : END_STREAM), h2->stream, block,
              size);
}

static void queue_body(struct nb_h2 *h2)
{
    size_t left = h2->request.body_size - h2->body_sent;
    int64_t size = NB_MIN(NB_MIN(h2->send_window, h2->stream_window),
                          NB_MIN((int64_t)left, SEND_LIMIT - (int64_t)h2->output_size));
    if (size <= 0)
        return;
    queue(h2, DATA, (size_t)size == left ? END_STREAM : 0, h2->stream,
          h2->request.body + h2->body_sent, (size_t)size);
    h2->body_sent += (size_t)size;
    h2->frames_sent++;
    h2->send_window -= size;
    h2->stream_window -= size;
}

size_t nb_h2_pending(struct nb_h2 *h2)
{
    if (h2->state == NB_H2_WAITING && h2->output_size < SEND_LIMIT / 2)
        queue_body(h2);
    return h2->output_size;
}

void nb_h2_sent(struct nb_h2 *h2, size_t size)
{
    h2->output_size -= size;
    memmove(h2->output, h2->output + size, h2->output_size);
}

/* ---- Receiving ---- */

static bool is_current(const struct nb_h2 *h2, uint32_t stream)
{
    return h2->state == NB_H2_WAITING && stream == h2->stream;
}

static void end_stream(struct nb_h2 *h2)
{
    h2->state = NB_H2_ANSWERED;
    if (h2->body_sent < h2->request.body_size)
        queue_number(h2, RST_STREAM, h2->stream, CANCEL);
}

/* Returns the payload without its padding and priority fields, or NULL if it is malformed. */
static const uint8_t *content_of(struct frame *frame, size_t *size)
{
    bool padded = frame->type != CONTINUATION && (frame->flags & PADDED);
    uint8_t padding = padded ? nb_cursor_u8(&frame->payload) : 0;
    if (frame->type == HEADERS && (frame->flags & PRIORITISED))
        nb_cursor_skip(&frame->payload, 5);
    uint64_t content = nb_cursor_left(&frame->payload) - padding;
    *size = (size_t)content;
    return nb_cursor_view(&frame->payload, content);
}

static bool on_data(struct nb_h2 *h2, struct frame *frame)
{
    size_t size;
    const uint8_t *bytes = content_of(frame, &size);
    if (!bytes || frame->stream == 0)
        return false;
    if (is_current(h2, frame->stream)) {
        h2->request.on_data(h2->request.context, bytes, size);
        if (frame->flags & END_STREAM)
            end_stream(h2);
    }

    h2->unacknowledged += frame->size;
    if (h2->unacknowledged >= NB_H2_FRAME_LIMIT) {
        queue_number(h2, WINDOW_UPDATE, 0, h2->unacknowledged);
        if (is_current(h2, frame->stream))
            queue_number(h2, WINDOW_UPDATE, h2->stream, h2->unacknowledged);
        h2->unacknowledged = 0;
    }
    return true;
}

static bool on_headers(struct nb_h2 *h2, struct frame *frame)
{
    size_t size;
    const uint8_t *fragment = content_of(frame, &size);
    if (!fragment || frame->stream == 0)
        return false;
    memmove(h2->input + h2->block_size, fragment, size);
    h2->block_size += size;
    h2->block_stream = frame->stream;
    if (frame->type == HEADERS)
        h2->block_ends_stream = frame->flags & END_STREAM;
    if (!(frame->flags & END_HEADERS))
        return true;

    /* A closed stream's block is decoded too, since it changes HPACK's dynamic table. */
    bool current = is_current(h2, frame->stream);
    bool decoded = nb_hpack_decode(&h2->hpack, h2->input, h2->block_size,
                                   current ? h2->request.on_header : NULL, h2->request.context);
    h2->block_size = 0;
    h2->block_stream = 0;
    if (decoded && current && h2->block_ends_stream)
        end_stream(h2);
    return decoded;
}

static bool on_reset(struct nb_h2 *h2, struct frame *frame)
{
    if (frame->size != 4 || frame->stream == 0)
        return false;
    if (is_current(h2, frame->stream)) {
        h2->peer_error = nb_cursor_be(&frame->payload, 4);
        h2->state = h2->peer_error == REFUSED_STREAM ? NB_H2_REFUSED : NB_H2_RESET;
    }
    return true;
}

/* Other settings do not matter to a client with no encoder table, one stream and small frames. */
static bool apply_setting(struct nb_h2 *h2, uint32_t id, uint32_t value)
{
    if (id == INITIAL_WINDOW_SIZE) {
        h2->stream_window += value - h2->initial_stream_window;
        h2->initial_stream_window = value;
        return value <= INT32_MAX;
    }
    return id != MAX_FRAME_SIZE || (value >= NB_H2_FRAME_LIMIT && value < 1U << 24);
}

static bool on_settings(struct nb_h2 *h2, struct frame *frame)
{
    if (frame->stream != 0 || frame->size % 6 != 0)
        return false;
    if (frame->flags & ACK)
        return frame->size == 0;
    while (nb_cursor_left(&frame->payload) > 0) {
        uint32_t id = nb_cursor_be(&frame->payload, 2);
        if (!apply_setting(h2, id, nb_cursor_be(&frame->payload, 4)))
            return false;
    }
    h2->has_settings = true;
    queue(h2, SETTINGS, ACK, 0, NULL, 0);
    return true;
}

static bool on_ping(struct nb_h2 *h2, struct frame *frame)
{
    if (frame->size != 8 || frame->stream != 0)
        return false;
    if (!(frame->flags & ACK))
        queue(h2, PING, ACK, 0, nb_cursor_view(&frame->payload, 8), 8);
    return true;
}

static bool on_goaway(struct nb_h2 *h2, struct frame *frame)
{
    if (frame->size < 8 || frame->stream != 0)
        return false;
    uint32_t last_processed = nb_cursor_be(&frame->payload, 4) & STREAM_MASK;
    h2->peer_error = nb_cursor_be(&frame->payload, 4);
    h2->going_away = true;
    if (h2->state == NB_H2_WAITING && h2->stream > last_processed)
        h2->state = NB_H2_REFUSED;
    return true;
}

static bool on_window_update(struct nb_h2 *h2, struct frame *frame)
{
    uint32_t increment = nb_cursor_be(&frame->payload, 4) & STREAM_MASK;
    if (frame->size != 4 || increment == 0)
        return false;
    if (frame->stream != 0 && !is_current(h2, frame->stream))
        return true;
    int64_t *window = frame->stream == 0 ? &h2->send_window : &h2->stream_window;
    *window += increment;
    return *window <= INT32_MAX;
}

static bool on_frame(struct nb_h2 *h2, struct frame *frame)
{
    if ((frame->type == CONTINUATION) != (h2->block_stream != 0) ||
        (frame->type == CONTINUATION && frame->stream != h2->block_stream))
        return false;
    switch (frame->type) {
    case DATA:
        return on_data(h2, frame);
    case HEADERS:
    case CONTINUATION:
        return on_headers(h2, frame);
    case RST_STREAM:
        return on_reset(h2, frame);
    case SETTINGS:
        return on_settings(h2, frame);
    case PING:
        return on_ping(h2, frame);
    case GOAWAY:
        return on_goaway(h2, frame);
    case WINDOW_UPDATE:
        return on_window_update(h2, frame);
    default:
        return frame->type != PUSH_PROMISE;
    }
}

static struct frame incoming_frame(const struct nb_h2 *h2)
{
    struct nb_cursor header = nb_cursor_over(h2->header, sizeof(h2->header));
    struct frame frame;
    frame.size = nb_cursor_be(&header, 3);
    frame.type = nb_cursor_u8(&header);
    frame.flags = nb_cursor_u8(&header);
    frame.stream = nb_cursor_be(&header, 4) & STREAM_MASK;
    frame.payload = nb_cursor_over(h2->input + h2->block_size, frame.size);
    return frame;
}

static bool check_frame_header(struct nb_h2 *h2, const struct frame *frame)
{
    if (!h2->has_settings && memcmp(h2->header, "HTTP/", 5) == 0)
        fail(h2, "it answered in HTTP/1.1, not gRPC");
    else if (!h2->has_settings && (frame->type != SETTINGS || frame->size > NB_H2_FRAME_LIMIT))
        fail(h2, "it does not speak plain HTTP/2");
    else if (frame->size > sizeof(h2->input) - h2->block_size)
        fail(h2, "it sent a frame or a block of headers larger than 16 KiB");
    return !h2->failure;
}

/* Reads input into `part`, the frame's bytes from `start` to `end`. True once `part` is full. */
static bool read_part(struct nb_h2 *h2, struct nb_cursor *input, uint8_t *part, size_t start,
                      size_t end)
{
    if (h2->received < end) {
        size_t size = (size_t)NB_MIN(end - h2->received, nb_cursor_left(input));
        nb_cursor_read(input, part + (h2->received - start), size);
        h2->received += size;
    }
    return h2->received >= end;
}

void nb_h2_receive(struct nb_h2 *h2, const uint8_t *bytes, size_t size)
{
    struct nb_cursor input = nb_cursor_over(bytes, size);
    while (!h2->failure && read_part(h2, &input, h2->header, 0, NB_H2_HEADER_SIZE)) {
        struct frame frame = incoming_frame(h2);
        if (!check_frame_header(h2, &frame) ||
            !read_part(h2, &input, h2->input + h2->block_size, NB_H2_HEADER_SIZE,
                       NB_H2_HEADER_SIZE + frame.size))
            return;
        h2->received = 0;
        if (!on_frame(h2, &frame))
            fail(h2, MALFORMED);
    }
}
