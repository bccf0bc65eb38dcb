#include "net/endpoint.h"
#include "unit.h"

static struct nb_endpoint endpoint;
static struct nb_error error;

static bool parse(const char *text)
{
    bool parsed = nb_endpoint_parse(text, &endpoint, &error);
    nb_endpoint_default_port(&endpoint, 4317);
    return parsed;
}

TEST(the_ways_that_people_write_one)
{
    static const char *const cases[][4] = {
        {"127.0.0.1:11000", "127.0.0.1", "127.0.0.1:11000", ""},
        {"HTTP://my_host.example:1/", "my_host.example", "my_host.example:1", ""},
        {"collector", "collector", "collector:4317", ""},
        {"https://[::1]:4040/otlp/", "::1", "[::1]:4040", "/otlp"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        assert_true(parse(cases[i][0]));
        assert_string_equal(endpoint.host, cases[i][1]);
        assert_string_equal(endpoint.authority, cases[i][2]);
        assert_string_equal(endpoint.path, cases[i][3]);
    }
}

TEST(and_the_ways_that_are_refused)
{
    static const char *const cases[] = {":1",        "a:",      "a:0", "a:65536", "a:1/v 1", "a b",
                                        "a\r\nx: y", "a/\r\nx", "::1", "[::1",    "grpc://a"};
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        assert_false(parse(cases[i]));
        assert_contains(error.message, cases[i]);
    }
    assert_true(!parse("https://me:hunter2@a") && !strstr(error.message, "hunter2"));
}

TEST(a_proxy_with_a_password)
{
    struct nb_proxy proxy;
    assert_true(nb_proxy_parse("http://Aladdin:open%20sesame@proxy:3128/", &proxy, &error));
    assert_string_equal(proxy.credentials, "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="); /* RFC 7617's */
    assert_string_equal(proxy.endpoint.authority, "proxy:3128");
    assert_true(!nb_proxy_parse("socks5://me:hunter2@a", &proxy, &error) &&
                !strstr(error.message, "hunter2"));
}

TEST(what_goes_around_the_proxy)
{
    static const char list[] = "example.com, .corp,*.lan one:4317,10.0.0.0/9,fd00::/8,192.0.2.1";
    static const char *const around[] = {"localhost",     "127.0.0.2", "[::1]",    "EXAMPLE.com",
                                         "a.example.com", "a.corp",    "b.lan",    "one",
                                         "10.127.0.1",    "[fd12::1]", "192.0.2.1"};
    static const char *const through[] = {"myexample.com", "corp.org",  "one:1",
                                          "10.128.0.1",    "[fe80::1]", "192.0.2.11"};
    for (size_t i = 0; i < NB_COUNT(around); i++)
        assert_true(parse(around[i]) && nb_proxy_is_bypassed(&endpoint, list));
    for (size_t i = 0; i < NB_COUNT(through); i++)
        assert_true(parse(through[i]) && !nb_proxy_is_bypassed(&endpoint, list) &&
                    nb_proxy_is_bypassed(&endpoint, "*"));
}

RUN(T(the_ways_that_people_write_one), T(and_the_ways_that_are_refused), T(a_proxy_with_a_password),
    T(what_goes_around_the_proxy))
