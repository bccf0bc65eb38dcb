#include "export/endpoint.h"
#include "unit.h"

TEST(the_ways_that_people_write_one)
{
    static const char *const cases[][3] = {
        {"127.0.0.1:11000", "127.0.0.1", "127.0.0.1:11000"},
        {"HTTP://my_host.example:1/", "my_host.example", "my_host.example:1"},
        {"collector", "collector", "collector:4317"},
        {"[::1]:4040", "::1", "[::1]:4040"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        struct nb_endpoint endpoint;
        struct nb_error error;
        assert_true(nb_endpoint_parse(cases[i][0], &endpoint, &error));
        assert_string_equal(endpoint.host, cases[i][1]);
        assert_string_equal(endpoint.authority, cases[i][2]);
    }
}

TEST(and_the_ways_that_are_refused)
{
    static const char *const cases[] = {":1",        "a:",  "a:0",  "a:65536",  "a:1/v1",   "a b",
                                        "a\r\nx: y", "::1", "[::1", "grpc://a", "https://a"};
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        struct nb_endpoint endpoint;
        struct nb_error error;
        assert_false(nb_endpoint_parse(cases[i], &endpoint, &error));
        assert_contains(error.message, cases[i]);
    }
}

RUN(T(the_ways_that_people_write_one), T(and_the_ways_that_are_refused))
