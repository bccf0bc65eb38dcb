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
    for (uint64_t s = 0; holds[s]; s++) {
        const struct nb_subjects subjects = {holds[s] == 'x', {7}};
        assert_int_equal(nb_trigger_step(&triggers, 0, &trigger, &subjects, (s + 1) * NB_NS_PER_S,
                                         (s + 2) * NB_NS_PER_S),
                         fires[s] == '!' ? 7 : 0);
    }
}

TEST(each_subject_has_its_own_time)
{
    const struct nb_triggers triggers = {{{.hold_ms = 3000}}, 1, 2000};
    const char *const holds[] = {"a", "ab", "bc", "cd", "d", "de", "de", "de", "de", "de", "de"};
    const char fires[] = ".....d.e...";
    struct nb_trigger_state trigger = {0};
    for (uint64_t s = 0; s < NB_COUNT(holds); s++) {
        const struct nb_subjects subjects = {(uint32_t)strlen(holds[s]),
                                             {(uint8_t)holds[s][0], (uint8_t)holds[s][1]}};
        assert_int_equal(nb_trigger_step(&triggers, 0, &trigger, &subjects, (s + 1) * NB_NS_PER_S,
                                         (s + 2) * NB_NS_PER_S),
                         fires[s] == '.' ? 0 : fires[s]);
    }
}

RUN(T(conditions_as_people_write_them), T(each_subject_has_its_own_time),
    T(it_fires_once_for_each_time_that_it_holds_and_never_in_a_cool_down))
