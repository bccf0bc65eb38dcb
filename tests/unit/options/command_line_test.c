#include "agent/schedule.h"
#include "base/option_values.h"
#include "os/clock.h"
#include "parse.h"

TEST(every_spelling_of_a_value)
{
    const char *const lines[] = {"-f 7",
                                 "-f7",
                                 "-f=7",
                                 "--frequency 7",
                                 "--frequency=7",
                                 "--dwarf -f 7",
                                 "--dwarf false --otlp-insecure=TRUE -f 7"};
    for (size_t i = 0; i < NB_COUNT(lines); i++) {
        assert_true(parse(lines[i]));
        assert_int_equal(config.collect.frequency_hz, 7);
    }
    assert_true(parse("-- ls -f --help"));
    assert_string_equal(config.collect.command[2], "--help");
    assert_int_equal(config.collect.frequency_hz, 99);
}

TEST(how_long_it_runs_unless_told)
{
    assert_true(parse("") && config.duration_ms == 10000 && config.report.top);
    assert_true(parse("--cgroup /x -o a.svg") && config.duration_ms == 10000 && !config.report.top);
    assert_true(parse("--flush-interval 5") && config.duration_ms == 0);
    assert_true(parse("-p 1") && config.duration_ms == 0);
    assert_true(parse("-- x") && config.duration_ms == 0);
    assert_true(parse("--self-profile") && config.duration_ms == 10000);
    assert_true(parse("--uprobe-pid 1") && config.collect.pid == 1 && config.duration_ms == 0);
    assert_true(parse("-t 0") && config.duration_ms == 0);
    assert_true(parse("-t 7 --flush-interval 5 -- x") && config.duration_ms == 7);
}

TEST(each_mistake_is_named)
{
    static const char *const cases[][2] = {
        {"--endpoint a", "did you mean --otlp-endpoint?"},
        {"--zzz", "see nanobee --help"},
        {"--profiling-group a", "CodeGuru"},
        {"--json", "--json: its value is missing"},
        {"-o a.svg --stats-file a.svg", "the same file"},
        {"-z", "unknown option -z"},
        {"ls", "nanobee -- ls"},
        {"--", "no command"},
        {"-t", "--time: its value is missing"},
        {"-o -- ls", "--output: its value is missing"},
        {"-t -1", "'-1'"},
        {"-f 0", "from 1 to 10000"},
        {"--skip-idle=2", "true or false"},
        {"--otlp-protocol json", "one of grpc|http/protobuf"},
        {"--symbol-server a", "--otlp-endpoint"},
        {"--tls-key a", "go together"},
        {"symbfile a", "FILE -o OUT"},
        {"--dwarf=maybe", "true or false"},
        {"--label a", "KEY=VALUE"},
        {"--label a=1 --label a=2", "given twice"},
        {"--label service.name=a", "--otlp-service-name"},
        {"--label a=\xff", "not text"},
        {"--memory 4X", "not a size"},
        {"--memory 2G", "at most 1024M"},
    };
    for (size_t i = 0; i < NB_COUNT(cases); i++) {
        assert_false(parse(cases[i][0]));
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(a_second_value_wins_in_a_run_and_is_refused_by_a_subcommand)
{
    static const char *const refused[] = {
        "query --store a --store b",
        "query --store a --service a --service b",
        "query --store a --from -2h --from -1h",
        "query --store a --to -2h --to -1h",
        "query --store a --boot 0 --boot -1",
        "query --store a --otlp-endpoint a --otlp-endpoint b",
        "store verify --store a --store b",
        "diff a b --fail-above 1 --fail-above 2",
        "symbfile a -o b -o c",
    };
    for (size_t i = 0; i < NB_COUNT(refused); i++) {
        assert_false(parse(refused[i]));
        assert_contains(error.message, "given twice");
    }
    assert_true(parse("query --store a --store a --memory 1M --memory 2M -o a.svg -o b.svg"));
    assert_true(
        parse("--store a --store b --store c -t 1 -t 2 --otlp-endpoint a --otlp-endpoint b"));
    assert_string_equal(config.report.store.path, "c");
    assert_string_equal(config.report.export.receiver.endpoint.host, "b");
    assert_int_equal(config.duration_ms, 2);
}

TEST(sizes)
{
    const char *const texts[] = {"2621440", "2560k", "2560KB", "2.5M", "2.5 MiB", "2621440B"};
    for (size_t i = 0; i < NB_COUNT(texts); i++) {
        uint64_t bytes;
        assert_true(nb_value_size(texts[i], UINT32_MAX, &bytes, &error));
        assert_int_equal(bytes, 2621440);
    }
}

static const struct nb_agent_config *for_agent(void)
{
    static struct nb_agent_config agent;
    agent = nb_config_for_agent(&config);
    return &agent;
}

TEST(flushes_keep_their_beat_after_a_stall)
{
    const uint64_t ms = NB_NS_PER_MS;
    assert_true(parse("--flush-interval 100 -t 450"));
    struct nb_schedule schedule = nb_schedule_start(for_agent(), 1000 * ms, 7);
    assert_false(nb_schedule_take_flush(&schedule, 1099 * ms));
    assert_true(nb_schedule_take_flush(&schedule, 1330 * ms));
    assert_false(nb_schedule_take_flush(&schedule, 1330 * ms));
    assert_int_equal(nb_schedule_next_ns(&schedule), 1400 * ms);
    assert_true(nb_schedule_take_flush(&schedule, 1400 * ms));
    assert_int_equal(nb_schedule_next_ns(&schedule), 1450 * ms);
    assert_true(nb_schedule_is_over(&schedule, 1450 * ms));

    assert_true(parse("--flush-interval 100"));
    assert_int_equal(nb_schedule_start(for_agent(), 5, 7).stop_ns, NB_NEVER);
}

TEST(a_fleet_is_spread_over_a_whole_interval)
{
    const uint64_t s = NB_NS_PER_S;
    assert_true(parse("--otlp-endpoint a --flush-interval 10s"));
    assert_int_equal(nb_schedule_start(for_agent(), 0, 0).flush_ns, 5 * s);
    assert_int_equal(nb_schedule_start(for_agent(), 0, 20 * s - 1).flush_ns, 15 * s - 1);
    assert_int_equal(nb_schedule_connect_delay_ns(for_agent(), false, 17 * s), 7 * s);
    assert_int_equal(nb_schedule_connect_delay_ns(for_agent(), true, 17 * s), 0);
}

RUN(T(every_spelling_of_a_value), T(how_long_it_runs_unless_told), T(each_mistake_is_named),
    T(sizes), T(a_second_value_wins_in_a_run_and_is_refused_by_a_subcommand),
    T(a_fleet_is_spread_over_a_whole_interval), T(flushes_keep_their_beat_after_a_stall))
