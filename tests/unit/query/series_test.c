#include "query/series.h"
#include "unit.h"

static struct nb_step steps[64];

static struct nb_series series_of(uint64_t from_ms, uint64_t to_ms, uint64_t step_ms)
{
    return (struct nb_series){from_ms, to_ms, step_ms, memset(steps, 0, sizeof(steps)), 0};
}

static void add(struct nb_series *series, enum nb_type type, uint64_t start_ms,
                uint32_t duration_ms, struct nb_sample sample, uint64_t period_ns)
{
    const struct nb_profile profile = {NULL,      start_ms * NB_NS_PER_MS,  duration_ms,
                                       type,      !nb_type_has_times(type), &sample,
                                       .count = 1};
    nb_series_add(series, &profile, nb_profile_all(&profile),
                  &(struct nb_segment_header){.period_ns = period_ns});
}

TEST(a_total_is_spread_evenly_over_its_window_and_none_of_it_is_lost)
{
    for (int round = 0; round < 2000; round++) {
        struct nb_series series = series_of(1000, 7000, 100 + pick(3000));
        const uint64_t start_ms = 1000 + pick(3000);
        const uint32_t duration_ms = 1 + pick(3000);
        const uint64_t value = (uint64_t)pick(UINT32_MAX) << pick(32);
        uint64_t sum = 0;
        add(&series, NB_TYPE_ALLOC_SPACE, start_ms, duration_ms, (struct nb_sample){.value = value},
            1);
        for (uint64_t i = 0; i < nb_series_count(&series); i++) {
            const uint64_t at_ms = series.from_ms + i * series.step_ms;
            const uint64_t part = nb_series_value(&series, i, series.period_ns);
            assert_true(part == 0 ||
                        (at_ms < start_ms + duration_ms && at_ms + series.step_ms > start_ms));
            assert_true(part / series.step_ms <= value / duration_ms + 1);
            sum += part;
        }
        assert_true(sum == value);
    }
}

TEST(a_step_has_its_last_snapshot_of_all_services)
{
    struct nb_series series = series_of(0, 2000, 1000);
    add(&series, NB_TYPE_INUSE_SPACE, 400, 1000, (struct nb_sample){.value = 1005}, 1);
    add(&series, NB_TYPE_INUSE_SPACE, 0, 400, (struct nb_sample){.value = 70000}, 1);
    add(&series, NB_TYPE_INUSE_SPACE, 400, 1000, (struct nb_sample){.value = 5}, 1);
    assert_true(steps[0].value == 1010 && steps[1].value == 1010);
}

TEST(a_higher_sampling_rate_draws_no_higher_bar)
{
    struct nb_series series = series_of(0, 2000, 1000);
    for (uint32_t ms = 0; ms < 1000; ms++) {
        add(&series, NB_TYPE_CPU, 1000, 1000, (struct nb_sample){.time_ms = ms}, NB_NS_PER_MS);
        if (ms % 10 == 0)
            add(&series, NB_TYPE_CPU, 0, 1000, (struct nb_sample){.time_ms = ms},
                10 * NB_NS_PER_MS);
    }
    assert_true(nb_series_value(&series, 0, series.period_ns) == 100 &&
                nb_series_value(&series, 1, series.period_ns) == 100);
}

RUN(T(a_total_is_spread_evenly_over_its_window_and_none_of_it_is_lost),
    T(a_step_has_its_last_snapshot_of_all_services), T(a_higher_sampling_rate_draws_no_higher_bar))
