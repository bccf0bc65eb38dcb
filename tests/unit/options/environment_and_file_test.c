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
    assert_string_equal(config.report.export.receiver.endpoint.host, "flag");
    assert_true(config.report.export.timeout_ms == 2 &&
                config.report.export.compression == NB_COMPRESSION_NONE);
    assert_true(config.collect.frequency_hz == 3 && config.collect.pid == 0 &&
                !config.collect.skip_idle && config.report.output_count == 1);
    assert_string_equal(config.collect.service, "named");
    assert_string_equal(joined(config.report.export.headers), "a|flag|b|one two,|c|file|");
    assert_string_equal(joined((const char *const *)config.report.labels),
                        "a|flag|b|variable|c|file|");

    assert_true(
        parse_all("", "OTEL_RESOURCE_ATTRIBUTES=service.name=listed", "otlp-service-name = file"));
    assert_string_equal(config.collect.service, "listed");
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
        assert_string_equal(config.collect.service, "a b#c");
        assert_true(config.collect.skip_idle &&
                    config.report.export.compression == NB_COMPRESSION_ZSTD);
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
        {"", OTLP "PROFILES_ENDPOINT=http://a/in/\n" OTLP "PROTOCOL=http/protobuf", "a:80/in/"},
        {"", OTLP "ENDPOINT=http://a:4317/", "a:4317"},
        {"", OTLP "ENDPOINT=a:4318/", "a:4318/v1development/profiles"},
        {"", OTLP "ENDPOINT=http://a\n" OTLP "INSECURE=false", "a:4317"},
        {"", OTLP "ENDPOINT=a\n" OTLP "INSECURE=FALSE", "tls a:4317"},
        {"", OTLP "ENDPOINT=a\n" OTLP "INSECURE=flase", "tls a:4317"},
        {"", OTLP "ENDPOINT=a\n" OTLP "PROFILES_INSECURE=?\n" OTLP "INSECURE=true", "tls a:4317"},
        {"--otlp-endpoint http://a:1 --otlp-insecure=false", "", "tls a:1"},
        {"", OTLP "ENDPOINT=a:1\n" OTLP "PROTOCOL=http/json", "a:1"},
        {"", OTLP "ENDPOINT=https://a/otlp\n" OTLP "PROTOCOL=http/json",
         "tls a:443/otlp/v1development/profiles"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        char text[600];
        const struct nb_route *route = &config.report.export.receiver;
        assert_true(parse_all(cases[i][0], cases[i][1], NULL));
        snprintf(text, sizeof(text), "%s%s%s", route->tls ? "tls " : "", route->endpoint.authority,
                 route->endpoint.path);
        assert_string_equal(text, cases[i][2]);
    }
    assert_true(parse("--otlp-endpoint a --symbol-server b --otlp-insecure=false"));
    assert_true(config.report.export.upload.server.tls && config.report.sends_addresses);
    assert_true(!parse("--otlp-endpoint a --tls-ca b") && strstr(error.message, "plaintext"));
    assert_true(parse_all("--otlp-endpoint localhost", "HTTPS_PROXY=socks5://unused", NULL));
}

TEST(a_bad_variable_gets_a_warning_and_counts_as_unset)
{
    static const char *const variables[] = {
        OTLP "TIMEOUT=0",          OTLP "TIMEOUT=-1",       OTLP "TIMEOUT=soon",
        OTLP "TIMEOUT=9999999999", OTLP "COMPRESSION=br",   OTLP "PROFILES_PROTOCOL=http/json",
        OTLP "PROTOCOL= ",         "OTEL_SERVICE_NAME=\xff"};
    for (size_t i = 0; i < NB_COUNT(variables); i++) {
        assert_true(parse_all("--otlp-endpoint a:1", variables[i], NULL));
        assert_int_equal(config.report.export.timeout_ms, 10000);
        assert_int_equal(config.report.export.compression, NB_COMPRESSION_GZIP);
        assert_true(config.report.export.protocol == NB_PROTOCOL_GRPC && !config.collect.service);
        assert_memory_equal(warnings + strlen("nanobee: "), variables[i],
                            strcspn(variables[i], "="));
        assert_ptr_equal(strchr(warnings, '\n'), warnings + strlen(warnings) - 1);
    }
    assert_true(parse_all("", OTLP "PROFILES_TIMEOUT=0\n" OTLP "TIMEOUT=7\n" OTLP "COMPRESSION=br",
                          "otlp-compression = none"));
    assert_true(config.report.export.timeout_ms == 7 &&
                config.report.export.compression == NB_COMPRESSION_NONE);
}

TEST(a_bad_endpoint_never_leads_to_another)
{
    assert_false(parse_all("", OTLP "PROFILES_ENDPOINT=https://me:hunter2@a\n" OTLP "ENDPOINT=b",
                           "otlp-endpoint = c"));
    assert_contains(error.message, OTLP "PROFILES_ENDPOINT: ");
    assert_true(!strstr(error.message, "hunter2") && !*warnings);
}

TEST(a_list_is_split_before_it_is_decoded_and_loses_only_its_bad_entries)
{
    assert_true(
        parse_all("",
                  "OTEL_RESOURCE_ATTRIBUTES=a=1,empty=,a=2,,b%3Dc=%20d%2Ce,f%3Dg,h=%00,i=%0a,"
                  "service.name=first,service.name=last",
                  NULL));
    assert_int_equal(config.report.label_count, 2);
    assert_string_equal(joined((const char *const *)config.report.labels), "a|2|b=c| d,e|");
    assert_string_equal(config.collect.service, "last");
    assert_contains(warnings, "entry 2 is ignored: 'empty' lacks");
    assert_contains(warnings, "a is given twice, and its last value is used");

    assert_true(parse_all(
        "", OTLP "HEADERS=a=hunter2%0d%0ab:c,b=hunter2,hunter2,B=YQ%3D=,c%3Dhunter2", NULL));
    assert_string_equal(joined(config.report.export.headers), "b|YQ==|");
    assert_contains(warnings, OTLP "HEADERS: entry 1 is ignored: a header's value may hold only");
    assert_null(strstr(warnings, "hunter2"));
}

static bool parse_header_file(const char *contents)
{
    char flags[64];
    snprintf(flags, sizeof(flags), "--otlp-header-file %s", test_file(contents));
    return parse(flags);
}

TEST(a_header_file_has_quotes_and_comments_as_the_configuration_file_does)
{
    static const char *const lines[] = {
        "a=Bearer x#y=", "A: Bearer x#y= # the token", "a = \"Bearer x#y=\" ; the token",
        "'a: Bearer x#y=' # the token", "a=\u201cBearer x#y=\u201d\r\n"};
    for (size_t i = 0; i < NB_COUNT(lines); i++) {
        char file[64];
        assert_true(parse_header_file(lines[i]) && !*warnings);
        assert_string_equal(joined(config.report.export.headers), "a|Bearer x#y=|");
        snprintf(file, sizeof(file), "otlp-header = %s", lines[i]);
        assert_true(parse_all("", "", file));
        assert_string_equal(joined(config.report.export.headers), "a|Bearer x#y=|");
    }
    assert_true(parse_header_file("a='\"x\" # y'\nb=#1\nc: x=\"1\"; y=2"));
    assert_string_equal(joined(config.report.export.headers), "a|\"x\" # y|b|#1|c|x=\"1\"; y=2|");
    assert_true(!parse_header_file("a=\"hunter2") && !strstr(error.message, "hunter2"));
    assert_contains(error.message, ":1: its quotes");
    assert_true(parse_header_file("") && strstr(warnings, "holds no header"));
    assert_true(parse_header_file("# a=b\n\n") && strstr(warnings, "holds no header"));
}

static bool warns_of_plaintext(const char *flags, const char *variables)
{
    assert_true(parse_all(flags, variables, NULL));
    assert_null(strstr(warnings, "hunter2"));
    return strstr(warnings, "in plaintext");
}

TEST(a_token_that_would_go_in_plaintext_gets_a_warning)
{
    static const char token[] = OTLP "HEADERS=api-key=hunter2";
    char flags[128];
    assert_true(warns_of_plaintext("--otlp-endpoint a:4317", token));
    assert_true(warns_of_plaintext("--otlp-endpoint http://a --otlp-header a=hunter2",
                                   OTLP "INSECURE=false"));
    assert_false(warns_of_plaintext("--otlp-endpoint a --otlp-insecure=false", token));
    assert_false(warns_of_plaintext("--otlp-endpoint http://a", token));
    assert_false(warns_of_plaintext("--otlp-endpoint [::1]:4317", token));
    assert_false(warns_of_plaintext("--otlp-endpoint localhost", token));
    assert_false(warns_of_plaintext("--otlp-endpoint a", ""));
    assert_false(warns_of_plaintext("--otlp-endpoint a --otlp-header X-Scope-OrgID=b", ""));
    snprintf(flags, sizeof(flags), "--otlp-endpoint a --symbol-server b --token-file %s",
             test_file("hunter2"));
    assert_true(warns_of_plaintext(flags, ""));
}

TEST(more_labels_than_pyroscope_takes_get_a_warning)
{
    char variable[256];
    char *end = stpcpy(variable, "OTEL_RESOURCE_ATTRIBUTES=");
    for (int count = 1; count <= NB_LABEL_LIMIT + 1; count++) {
        end += snprintf(end, 8, "k%d=v,", count);
        assert_true(parse_all("--otlp-endpoint a", variable, NULL));
        assert_int_equal(config.report.label_count, NB_MIN(count, NB_LABEL_LIMIT));
        assert_int_equal(strstr(warnings, "Pyroscope") != NULL, count > 21);
    }
    assert_contains(warnings, "entry 25 is ignored: too many labels");
}

TEST(times_and_rates)
{
    assert_true(parse("-t 1.5s --flush-interval 2MIN --upload-budget 20MB/day"));
    assert_true(config.duration_ms == 1500 && config.report.flush_interval_ms == 120000);
    assert_true(config.report.export.budget_bytes == 20000000 &&
                config.report.export.budget_period_ms == 86400000);
    assert_true(parse("--upload-budget 1.5MiB/10s"));
    assert_true(config.report.export.budget_bytes == 1572864 &&
                config.report.export.budget_period_ms == 10000);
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
    T(the_port_the_path_and_tls_follow_from_the_url), T(times_and_rates),
    T(a_bad_variable_gets_a_warning_and_counts_as_unset), T(a_bad_endpoint_never_leads_to_another),
    T(a_list_is_split_before_it_is_decoded_and_loses_only_its_bad_entries),
    T(a_header_file_has_quotes_and_comments_as_the_configuration_file_does),
    T(a_token_that_would_go_in_plaintext_gets_a_warning),
    T(more_labels_than_pyroscope_takes_get_a_warning))
