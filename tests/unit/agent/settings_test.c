#include "parse.h"

#define OTLP "OTEL_EXPORTER_OTLP_"

static const char *joined(const char *const *words)
{
    static char text[512];
    char *end = text;
    for (*end = '\0'; *words; words++)
        end = stpcpy(stpcpy(end, *words), "|");
    return text;
}

TEST(flags_beat_variables_which_beat_the_file)
{
    static const char file[] = "otlp-endpoint = file\notlp-timeout = 3s\notlp-compression = none\n"
                               "frequency = 3\npid = 3\nskip-idle = yes\noutput = file.svg\n"
                               "label = a=file\nlabel = b=file\nlabel = c=file\n"
                               "otlp-header = B=file\notlp-header = c: file\n";
    static const char variables[] =
        OTLP "ENDPOINT=variable\n" OTLP "TIMEOUT=1\n" OTLP "PROFILES_TIMEOUT=2\n" OTLP
             "COMPRESSION=\n" OTLP "HEADERS=a=variable, b=one%20two%2C\nOTEL_SERVICE_NAME=named\n"
             "OTEL_RESOURCE_ATTRIBUTES=service.name=listed,a=variable,b=variable";
    assert_true(
        parse_all("--otlp-endpoint flag --label a=flag --otlp-header A=flag --skip-idle=false "
                  "-o flag.svg -- ls",
                  variables, file));
    assert_string_equal(config.export.receiver.endpoint.host, "flag");
    assert_true(config.export.timeout_ms == 2 && config.export.compression == NB_COMPRESSION_NONE);
    assert_true(config.frequency_hz == 3 && config.pid == 0 && !config.skip_idle &&
                config.output_count == 1);
    assert_string_equal(config.service, "named");
    assert_string_equal(joined(config.export.headers), "a|flag|b|one two,|c|file|");
    assert_string_equal(joined((const char *const *)config.labels), "a|flag|b|variable|c|file|");

    assert_true(
        parse_all("", "OTEL_RESOURCE_ATTRIBUTES=service.name=listed", "otlp-service-name = file"));
    assert_string_equal(config.service, "listed");
}

TEST(the_file_reads_the_same_however_it_was_saved)
{
    static const char *const files[] = {
        "otlp-service-name = a b#c\nskip-idle = true\notlp-compression = zstd\n",
        "\ufeffotlp-service-name = a b#c\r\n\r\nskip-idle=true\r\notlp-compression = zstd",
        "otlp-service-name = a b#c ; d\nskip-idle ; e\notlp-compression = 'zstd' ; f\n",
        "#\r;\r OTLP_Service_Name\t=\t\"a b#c\" # d\rskip-idle # e\r--otlp-compression='ZSTD'\r",
        "otlp-service-name\xc2\xa0= \u201ca b#c\u201d\nSkip-Idle = On \notlp-compression=zstd #\n",
    };
    for (size_t i = 0; i < NB_COUNT(files); i++) {
        assert_true(parse_all("", "", files[i]));
        assert_string_equal(config.service, "a b#c");
        assert_true(config.skip_idle && config.export.compression == NB_COMPRESSION_ZSTD);
    }
}

TEST(each_mistake_in_the_file_has_its_line_and_none_shows_a_secret)
{
    static const char *const cases[][2] = {
        {"\r\n# a\r\notlp-endpont = a",
         ":3: unknown key otlp-endpont; did you mean otlp-endpoint?"},
        {"time = 1\ntime = 2", ":2: time: it is given twice"},
        {"time = soon", ":1: time: 'soon' is not a time"},
        {"cgroup", "its value is missing"},
        {"cgroup = \"a", "quotes"},
        {"config = b", "only a flag"},
        {"[section]", "KEY = VALUE"},
        {"Authorization: Bearer hunter2=", "KEY = VALUE"},
        {"otlp-header = Bearer hunter2", "KEY=VALUE"},
        {"otlp-header = a=hunter2\x01", "printable ASCII"},
        {"otlp-header = a=hunter2\notlp-header = A=hunter2", "a is given twice"},
        {"otlp-header = Content-Length=hunter2", "belongs to the protocol"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        assert_false(parse_all("", "", cases[i][0]));
        assert_contains(error.message, cases[i][1]);
        assert_null(strstr(error.message, "hunter2"));
    }
    assert_false(parse_all("", OTLP "HEADERS=a=hunter2%0d%0ab:c", NULL));
    assert_contains(error.message, OTLP "HEADERS: a header's value may hold only printable");
    assert_true(!parse("--otlp-header a=Bearer hunter2") && !strstr(error.message, "hunter2"));
    assert_true(!parse("--config /dev/zero") && strstr(error.message, "not plain text"));
}

TEST(the_port_the_path_and_tls_follow_from_the_url)
{
    static const char *const cases[][3] = {
        {"--otlp-endpoint http://a", "", "a:4317"},
        {"--otlp-endpoint a:4318", "", "a:4318/v1development/profiles"},
        {"--otlp-endpoint a --otlp-insecure=false", "", "tls a:4317"},
        {"--otlp-endpoint https://a --otlp-insecure", "", "tls a:443"},
        {"", OTLP "ENDPOINT=https://a/otlp/\n" OTLP "PROTOCOL=http/protobuf",
         "tls a:443/otlp/v1development/profiles"},
        {"", OTLP "PROFILES_ENDPOINT=http://a/in\n" OTLP "PROTOCOL=http/protobuf", "a:80/in"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        char text[600];
        const struct nb_route *route = &config.export.receiver;
        assert_true(parse_all(cases[i][0], cases[i][1], NULL));
        snprintf(text, sizeof(text), "%s%s%s", route->tls ? "tls " : "", route->endpoint.authority,
                 route->endpoint.path);
        assert_string_equal(text, cases[i][2]);
    }
    assert_true(parse("--otlp-endpoint a --symbol-server b --otlp-insecure=false"));
    assert_true(config.export.symbol_server.tls && config.frames == NB_FRAMES_ADDRESSES);
    assert_true(!parse("--otlp-endpoint a --tls-ca b") && strstr(error.message, "plaintext"));
    assert_true(parse_all("--otlp-endpoint localhost", "HTTPS_PROXY=socks5://unused", NULL));
}

TEST(times_and_rates)
{
    assert_true(parse("-t 1.5s --flush-interval 2MIN --upload-budget 20MB/day"));
    assert_true(config.duration_ms == 1500 && config.flush_interval_ms == 120000);
    assert_true(config.export.budget_bytes == 20000000 &&
                config.export.budget_period_ms == 86400000);
    assert_true(parse("--upload-budget 1.5MiB/10s"));
    assert_true(config.export.budget_bytes == 1572864 && config.export.budget_period_ms == 10000);
    const char *const wrong[] = {"-t 1.5",
                                 "-t 5x",
                                 "--upload-budget 20MB",
                                 "--upload-budget 20/day",
                                 "--upload-budget 1M/0s",
                                 "--upload-budget 99999999999999999G/day"};
    for (size_t i = 0; i < NB_COUNT(wrong); i++)
        assert_false(parse(wrong[i]));
}

RUN(T(flags_beat_variables_which_beat_the_file), T(the_file_reads_the_same_however_it_was_saved),
    T(each_mistake_in_the_file_has_its_line_and_none_shows_a_secret),
    T(the_port_the_path_and_tls_follow_from_the_url), T(times_and_rates))
