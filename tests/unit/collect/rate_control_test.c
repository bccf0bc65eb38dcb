#include "collect/rate_control.h"
#include "unit.h"

struct model {
    struct nb_rate_control rate_control;
    uint64_t now_ns, cpu_ns;
};

/* Returns the percentage of a CPU that it used, if a weight of 1 takes `load`. */
static double run(struct model *model, double load, unsigned seconds)
{
    const uint64_t before_ns = model->cpu_ns;
    for (unsigned step = 0; step < 4 * seconds; step++) {
        model->now_ns += NB_NS_PER_S / 4;
        model->cpu_ns +=
            (uint64_t)(load / 100 / model->rate_control.weight * (0.5 + pick(101) / 100.0) * 25e7);
        nb_rate_control_step(&model->rate_control, model->now_ns, model->cpu_ns);
    }
    return 100.0 * (double)(model->cpu_ns - before_ns) / 1e9 / seconds;
}

TEST(it_holds_any_load_under_the_budget_and_recovers_afterwards)
{
    for (int round = 0; round < 100; round++) {
        struct model model = {.rate_control = nb_rate_control_start(1, 999, 0, 0)};
        double load = 1.5 + pick(400) / 10.0;
        run(&model, load, 10);
        double used = run(&model, load, 300);
        assert_true(used > 0.35 && used <= 1);
        run(&model, 0.1, 120);
        assert_int_equal(model.rate_control.weight, 1);
    }
}

TEST(it_stops_at_one_hertz_and_does_nothing_without_a_budget)
{
    struct model slow = {.rate_control = nb_rate_control_start(0.01, 9, 0, 0)};
    struct model unbounded = {.rate_control = nb_rate_control_start(0, 99, 0, 0)};
    run(&slow, 50, 10);
    run(&unbounded, 50, 10);
    assert_true(slow.rate_control.weight == 9 && unbounded.rate_control.weight == 1);
}

RUN(T(it_holds_any_load_under_the_budget_and_recovers_afterwards),
    T(it_stops_at_one_hertz_and_does_nothing_without_a_budget))
