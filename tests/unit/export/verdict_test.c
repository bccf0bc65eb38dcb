#include "export/verdict.h"
#include "os/clock.h"
#include "unit.h"

static struct nb_verdict verdict;

TEST(the_grpc_codes_that_the_specification_retries)
{
    static const char retried[] = {1, 4, 10, 11, 14, 15};
    static struct nb_grpc_call call = {.http_status = 200};
    for (call.status = 1; call.status <= 17; call.status++) {
        nb_verdict_of_grpc(&call, (struct nb_expander){0}, &verdict);
        assert_int_equal(verdict.outcome, memchr(retried, (int)call.status, sizeof(retried))
                                              ? NB_OUTCOME_BUSY
                                              : NB_OUTCOME_REFUSED);
        assert_int_equal(verdict.delay_ns, NB_NEVER);
    }
}

TEST(and_the_http_ones)
{
    static struct nb_http_reply reply = {.retry_after_s = 7};
    for (reply.status = 300; reply.status < 600; reply.status++) {
        uint32_t code = reply.status;
        nb_verdict_of_http(&reply, (struct nb_expander){0}, &verdict);
        bool is_retried = code == 429 || code == 502 || code == 503 || code == 504;
        assert_int_equal(verdict.outcome, is_retried    ? NB_OUTCOME_BUSY
                                          : code == 413 ? NB_OUTCOME_TOO_LARGE
                                          : code == 415 ? NB_OUTCOME_WRONG_COMPRESSION
                                                        : NB_OUTCOME_REFUSED);
        assert_int_equal(verdict.delay_ns, 7 * NB_NS_PER_S);
    }
}

TEST(a_captive_portal_is_no_delivery)
{
    static struct nb_http_reply reply = {.status = 200, .body = "<html>", .body_size = 6};
    nb_verdict_of_http(&reply, (struct nb_expander){0}, &verdict);
    assert_int_equal(verdict.outcome, NB_OUTCOME_BUSY);
    reply.body_size = 0;
    nb_verdict_of_http(&reply, (struct nb_expander){0}, &verdict);
    assert_int_equal(verdict.outcome, NB_OUTCOME_DELIVERED);
}

RUN(T(the_grpc_codes_that_the_specification_retries), T(and_the_http_ones),
    T(a_captive_portal_is_no_delivery))
