#include "incident/trigger.h"
#include "unit.h"

TEST(conditions_as_people_write_them)
{
    const struct nb_trigger wanted[] = {
        {NB_METRIC_CPU, 90, 30000, "cpu > 90% for 30s"},
        {NB_METRIC_CPU, 150, 60000, "CPU>150%FOR1min"},
        {NB_METRIC_RSS, 102400, 0, "rss > 100M"},
        {NB_METRIC_RSS, 1536, 1500, "rss >1.5 MiB for 1.5 s"},
        {NB_METRIC_IO_PRESSURE, 40, 0, "pressure.io > 40%"},
        {NB_METRIC_MEMORY_PRESSURE, 0.5, 0, "pressure.memory > 0.5"}};
    const char *const wrong[] = {"",
                                 "cpu",
                                 "cpu >",
                                 "cpu < 9%",
                                 "cpu >= 9%",
                                 "cpu > 9% for",
                                 "rss > 9%",
                                 "cpu > -1",
                                 "pressure.io > 140%",
                                 "cpu > 9% and rss > 1M"};
    struct nb_trigger trigger;
    struct nb_error error;
    for (const struct nb_trigger *it = wanted; it < wanted + NB_COUNT(wanted); it++) {
        assert_true(nb_trigger_parse(it->text, &trigger, &error));
        assert_true(trigger.metric == it->metric && trigger.limit == it->limit &&
                    trigger.hold_ms == it->hold_ms);
    }
    for (size_t i = 0; i < NB_COUNT(wrong); i++)
        assert_false(nb_trigger_parse(wrong[i], &trigger, &error));
}

/* A character for each second: whether the condition holds, and whether the trigger fires. */
TEST(it_fires_once_for_each_time_that_it_holds_and_never_in_a_cool_down)
{
    const struct nb_triggers triggers = {{{.hold_ms = 3000}}, 1, 10000};
    const char holds[] = "xx.xxxxx.xxxxxxxxxxxxxxxxxxxxx.xxx";
    const char fires[] = ".....!.........!.................!";
    struct nb_trigger_state trigger = {0};
    for (uint64_t s = 0; holds[s]; s++)
        assert_int_equal(nb_trigger_step(&triggers, 0, &trigger, holds[s] == 'x',
                                         (s + 1) * NB_NS_PER_S, (s + 2) * NB_NS_PER_S),
                         fires[s] == '!');
}

RUN(T(conditions_as_people_write_them),
    T(it_fires_once_for_each_time_that_it_holds_and_never_in_a_cool_down))
