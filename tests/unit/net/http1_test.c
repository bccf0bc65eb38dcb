#include "net/protocol/http1.h"
#include "unit.h"

static struct nb_http_reply reply;

/* In pieces of any size. */
static void receive(const char *text)
{
    nb_http_reply_init(&reply);
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        size = 1 + pick((uint32_t)left);
        nb_http_receive(&reply, (const uint8_t *)text, size);
    }
}

TEST(the_three_ways_that_a_body_ends)
{
    static const char *const texts[] = {
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 422 No\r\ncontent-LENGTH:  5 \r\n\r\nhello",
        "HTTP/1.1 422\nTransfer-Encoding: chunked\n\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nX: y\r\n\r\n",
        "HTTP/1.0 422 No\r\n\r\nhello",
    };
    for (size_t i = 0; i < 20 * NB_COUNT(texts); i++) {
        size_t which = i % NB_COUNT(texts);
        receive(texts[which]);
        assert_true(reply.is_complete == (which < 2) && reply.must_close == (which == 2));
        nb_http_receive_end(&reply);
        assert_true(reply.is_complete && !reply.failure && reply.status == 422);
        assert_true(reply.got_continue == (which == 0) && reply.body_size == 5);
        assert_memory_equal(reply.body, "hello", 5);
    }
}

TEST(a_delay_in_seconds_or_by_the_servers_own_clock)
{
    receive("HTTP/1.1 204 \r\nRetry-After: 120\r\n\r\n");
    assert_true(reply.is_complete && reply.retry_after_s == 120);
    receive("HTTP/1.1 204 \r\nRetry-After: Thu, 01 Jan 2026 00:00:30 GMT\r\n"
            "Date: Wed, 31 Dec 2025 23:59:50 GMT\r\n\r\n");
    assert_int_equal(reply.retry_after_s, 40);
    receive("HTTP/1.1 204 \r\nRetry-After: soon\r\n\r\n");
    assert_int_equal(reply.retry_after_s, NB_HTTP_NO_DELAY);
}

TEST(what_is_not_a_reply)
{
    static const char *const texts[] = {
        "SSH-",
        "HTTP/1.1 abc\r\n",
        "HTTP/1.1 200 \r\nContent-Length: -1\r\n",
        "HTTP/1.1 200 \r\nContent-Length: 1\r\nContent-Length: 2\r\n",
        "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\nz\r\n",
        "HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n",
    };
    for (size_t i = 0; i < NB_COUNT(texts); i++) {
        receive(texts[i]);
        assert_non_null(reply.failure);
    }
    receive("HTTP/1.1 200 \r\nContent-Length: 6\r\n\r\nshort");
    nb_http_receive_end(&reply);
    assert_false(reply.is_complete);
}

RUN(T(the_three_ways_that_a_body_ends), T(a_delay_in_seconds_or_by_the_servers_own_clock),
    T(what_is_not_a_reply))
