#include "compress/zstd.h"
#include "export/response_status.h"
#include "os/clock.h"
#include "unit.h"

static struct nb_response_status result;

TEST(the_grpc_codes_that_the_specification_retries)
{
    static const char retried[] = {1, 4, 10, 11, 14, 15};
    static const char the_receivers_fault[] = {2, 8, 13};
    static struct nb_grpc_call call = {.http_status = 200};
    for (call.status = 1; call.status <= 17; call.status++) {
        nb_response_status_of_grpc(&call, (struct nb_inflater){0}, &result);
        assert_int_equal(result.outcome, memchr(retried, (int)call.status, sizeof(retried))
                                             ? NB_OUTCOME_BUSY
                                         : memchr(the_receivers_fault, (int)call.status,
                                                  sizeof(the_receivers_fault))
                                             ? NB_OUTCOME_FAILED
                                             : NB_OUTCOME_REFUSED);
        assert_int_equal(result.delay_ns, NB_NEVER);
    }
}

TEST(words_count_only_where_the_status_blames_the_request)
{
    static struct nb_grpc_call call = {
        .http_status = 200, .status = 13, .status_text = "cannot compress"};
    nb_response_status_of_grpc(&call, (struct nb_inflater){0}, &result);
    assert_int_equal(result.outcome, NB_OUTCOME_FAILED);
    static struct nb_http_reply reply = {.status = 431, .body = "Too Large", .body_size = 9};
    nb_response_status_of_http(&reply, (struct nb_inflater){0}, &result);
    assert_int_equal(result.outcome, NB_OUTCOME_REFUSED);
}

TEST(and_the_http_ones)
{
    static struct nb_http_reply reply = {.retry_after_s = 7};
    for (reply.status = 300; reply.status < 600; reply.status++) {
        uint32_t code = reply.status;
        nb_response_status_of_http(&reply, (struct nb_inflater){0}, &result);
        bool is_retried = code < 400 || code == 429 || code == 502 || code == 503 || code == 504;
        assert_int_equal(result.outcome, is_retried    ? NB_OUTCOME_BUSY
                                         : code == 413 ? NB_OUTCOME_TOO_LARGE
                                         : code == 415 ? NB_OUTCOME_WRONG_COMPRESSION
                                         : code >= 500 ? NB_OUTCOME_FAILED
                                                       : NB_OUTCOME_REFUSED);
        assert_int_equal(result.delay_ns, 7 * NB_NS_PER_S);
    }
}

TEST(a_captive_portal_is_no_delivery)
{
    static struct nb_http_reply reply = {.status = 200, .body = "<html>", .body_size = 6};
    nb_response_status_of_http(&reply, (struct nb_inflater){0}, &result);
    assert_int_equal(result.outcome, NB_OUTCOME_BUSY);
    reply.body_size = 0;
    nb_response_status_of_http(&reply, (struct nb_inflater){0}, &result);
    assert_int_equal(result.outcome, NB_OUTCOME_DELIVERED);
}

TEST(a_short_reply_in_zstd_is_read_and_a_long_one_is_no_delivery)
{
    static struct nb_grpc_call call = {.http_status = 200, .reply = {1}};
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[2 * NB_GZIP_MEMORY];
    struct nb_arena arena = nb_arena_over(memory, sizeof(memory));
    struct nb_gzip gzip;
    nb_gzip_init(&gzip, &arena);
    struct nb_inflater inflater = {&gzip, arena.next, arena.left};

    uint8_t reply[104] = {0x0a, 0, 0x12};
    memset(reply + 4, 'a', sizeof(reply) - 4);
    for (int form = 0; form < 8; form++) {
        uint8_t words = form & 4 ? 100 : 2;
        reply[1] = words + 2;
        reply[3] = words;
        ZSTD_CCtx *zstd = ZSTD_createCCtx();
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_contentSizeFlag, form & 1);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, form >> 1 & 1);
        call.reply[4] = (uint8_t)ZSTD_compress2(zstd, call.reply + 5, 200, reply, words + 4U);
        call.reply_size = call.reply[4] + 5U;
        ZSTD_freeCCtx(zstd);
        nb_response_status_of_grpc(&call, inflater, &result);
        assert_int_equal(result.outcome, form & 4 ? NB_OUTCOME_REJECTED : NB_OUTCOME_DELIVERED);
        assert_non_null(strstr(result.error.message, form & 4 ? "in zstd" : "aa"));
    }
}

RUN(T(a_short_reply_in_zstd_is_read_and_a_long_one_is_no_delivery),
    T(the_grpc_codes_that_the_specification_retries),
    T(words_count_only_where_the_status_blames_the_request), T(and_the_http_ones),
    T(a_captive_portal_is_no_delivery))
