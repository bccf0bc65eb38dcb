/* Calls to libnghttp2's server, in memory, and frames that no good server would send. */
#include "compress/gzip.h"
#include "net/protocol/grpc.h"
#include "unit.h"

#include <nghttp2/nghttp2.h>

#define FIELD(name, value)                                                                         \
    {                                                                                              \
        (uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value), 0                      \
    }

static struct nb_h2 h2;
static struct nb_grpc_call call;
static uint8_t body[200000];
static size_t received;

static void start_call(size_t size)
{
    received = 0;
    nb_grpc_start(&call, &h2,
                  &(struct nb_grpc_request){"host:1", "/a/B", 1000, body, size, .coding = "gzip"});
}

static int on_data(nghttp2_session *server, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t size, void *context)
{
    (void)server, (void)flags, (void)stream, (void)context;
    assert_memory_equal(bytes, body + received, size);
    received += size;
    return 0;
}

static int on_frame(nghttp2_session *server, const nghttp2_frame *frame, void *context)
{
    (void)context;
    const nghttp2_nv fields[] = {FIELD(":status", "200"), FIELD("grpc-status", "14"),
                                 FIELD("grpc-message", "50%25 full%")};
    if (frame->hd.type == NGHTTP2_DATA && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return nghttp2_submit_response(server, frame->hd.stream_id, fields, NB_COUNT(fields), NULL);
    return 0;
}

/* In pieces of any size, while the server keeps changing its window. */
static void exchange(nghttp2_session *server)
{
    size_t size = nb_h2_pending(&h2);
    size = pick((uint32_t)size + 1);
    assert_int_equal(nghttp2_session_mem_recv(server, h2.output, size), size);
    nb_h2_sent(&h2, size);
    if (pick(40) == 0) {
        nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 200 + pick(90000)};
        nghttp2_submit_settings(server, 0, &window, 1);
        nghttp2_submit_ping(server, 0, NULL);
    }
    const uint8_t *bytes;
    for (ssize_t left; (left = nghttp2_session_mem_send(server, &bytes)) > 0;) {
        size = pick((uint32_t)left);
        nb_h2_receive(&h2, bytes, size);
        nb_h2_receive(&h2, bytes + size, (size_t)left - size);
    }
    assert_true(!h2.failure && !h2.going_away);
}

TEST(large_requests_keep_to_the_windows)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *server;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_server_new(&server, callbacks, NULL);
    nghttp2_submit_settings(server, 0, NULL, 0);
    for (size_t i = 0; i < sizeof(body); i++)
        body[i] = (uint8_t)pick(256);

    nb_h2_init(&h2);
    for (int round = 0; round < 30; round++) {
        struct nb_error error;
        size_t size = pick(sizeof(body) - NB_GRPC_PREFIX_SIZE);
        start_call(size);
        for (int step = 0; h2.state == NB_H2_WAITING && step < 100000; step++)
            exchange(server);
        assert_int_equal(h2.state, NB_H2_ANSWERED);
        assert_int_equal(received, NB_GRPC_PREFIX_SIZE + size);
        assert_false(nb_grpc_check(&call, &error));
        assert_contains(error.message, "UNAVAILABLE: 50% full%;");
    }
    nghttp2_session_del(server);
    nghttp2_session_callbacks_del(callbacks);
}

static void receive_frame(uint8_t type, uint8_t flags, uint8_t stream, const char *payload,
                          size_t size)
{
    const uint8_t header[] = {0, (uint8_t)(size >> 8), (uint8_t)size, type, flags, 0, 0, 0, stream};
    nb_h2_receive(&h2, header, sizeof(header));
    nb_h2_receive(&h2, (const uint8_t *)payload, size);
}

#define FRAME(type, flags, stream, payload)                                                        \
    receive_frame(NGHTTP2_##type, flags, stream, payload, sizeof(payload) - 1)

static void connect_and_call(void)
{
    nb_h2_init(&h2);
    FRAME(SETTINGS, 0, 0, "");
    start_call(10);
    nb_h2_sent(&h2, nb_h2_pending(&h2));
}

TEST(padding_priority_continuation_and_unknown_frames)
{
    struct nb_error error;
    struct nb_grpc_message reply;
    connect_and_call();
    FRAME(HEADERS, 0x28, 1,
          "\2\0\0\0\0\1\x08\3"
          "2"
          "\0\0");
    FRAME(CONTINUATION, 0x04, 1, "00");
    receive_frame(0x77, 0, 0, "?", 1);
    FRAME(DATA, 0x08, 1, "\1\0\0\0\0\2h\0");
    FRAME(DATA, 0, 1, "i");
    FRAME(GOAWAY, 0, 0, "\0\0\0\1\0\0\0\0");
    assert_int_equal(h2.state, NB_H2_WAITING);
    FRAME(HEADERS, 0x05, 1,
          "\0\x0bgrpc-status\1"
          "0");

    assert_true(h2.state == NB_H2_ANSWERED && nb_grpc_check(&call, &error));
    assert_true(nb_grpc_reply(&call, &reply) && reply.size == 2 && !reply.compressed);
    assert_memory_equal(reply.bytes, "hi", 2);
    assert_false(nb_h2_can_request(&h2));
}

#define assert_breaks_it(...)                                                                      \
    do {                                                                                           \
        connect_and_call();                                                                        \
        __VA_ARGS__;                                                                               \
        assert_non_null(h2.failure);                                                               \
    } while (0)

TEST(a_broken_or_greedy_peer_ends_the_connection)
{
    static const char filler[9000];
    assert_breaks_it(FRAME(DATA, 0x08, 1, "\5ab"));
    assert_breaks_it(FRAME(CONTINUATION, 0x04, 1, "\x88"));
    assert_breaks_it(FRAME(HEADERS, 0, 1, "\x88"); FRAME(PING, 0, 0, "12345678"));
    assert_breaks_it(FRAME(PUSH_PROMISE, 0x04, 1, "\0\0\0\2"));
    assert_breaks_it(FRAME(WINDOW_UPDATE, 0, 0, "\x7f\xff\xff\xff"));
    assert_breaks_it(FRAME(SETTINGS, 0, 0, "\0\4\x80\0\0\0"));
    assert_breaks_it(for (int i = 0; i < 1000; i++) FRAME(PING, 0, 0, "12345678"));
    assert_breaks_it(receive_frame(NGHTTP2_HEADERS, 0, 1, filler, sizeof(filler));
                     receive_frame(NGHTTP2_CONTINUATION, 0, 1, filler, sizeof(filler)));
}

TEST(gzip_goes_there_and_back_and_says_when_it_does_not_fit)
{
    static uint8_t packed[2000];
    static uint8_t text[50000];
    static uint8_t unpacked[sizeof(text)];
    struct nb_arena arena = test_arena(NB_GZIP_MEMORY);
    struct nb_gzip gzip;
    nb_gzip_init(&gzip, &arena);
    memset(text, 'z', sizeof(text));
    struct nb_writer output = nb_writer_over(packed, 20);
    nb_writer_put(nb_gzip_begin(&gzip, &output), text, sizeof(text));
    assert_false(nb_gzip_finish(&gzip));
    output = nb_writer_over(packed, sizeof(packed));
    nb_writer_put(nb_gzip_begin(&gzip, &output), text, sizeof(text));
    assert_true(nb_gzip_finish(&gzip));

    struct nb_writer expanded = nb_writer_over(unpacked, sizeof(unpacked) - 1);
    assert_false(nb_gzip_decompress(&gzip, packed, output.size, &expanded));
    expanded = nb_writer_over(unpacked, sizeof(unpacked));
    assert_true(nb_gzip_decompress(&gzip, packed, output.size, &expanded));
    assert_memory_equal(unpacked, text, sizeof(text));
}

RUN(T(large_requests_keep_to_the_windows), T(padding_priority_continuation_and_unknown_frames),
    T(a_broken_or_greedy_peer_ends_the_connection),
    T(gzip_goes_there_and_back_and_says_when_it_does_not_fit))
