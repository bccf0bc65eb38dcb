/* The hand-over of windows between two threads, with this file as the collector. */
#include "options/parse.h"
#include "os/clock.h"
#include "report/reporter.h"

#define WINDOWS 60

static struct nb_reporter reporter;
static struct nb_window windows[2];
static struct nb_plan plan;

static void start(void)
{
    static const struct nb_fixed_heap heap;
    const struct nb_machine machine = {2, 2, 4096, NB_MIB, 0, 0, 0};
    assert_true(nb_plan_make(&config, &machine, &plan, &error));
    struct nb_arena region = test_arena(nb_plan_sum(&plan, NB_SHARE_STATE));
    for (size_t i = 0; i < NB_COUNT(windows); i++) {
        struct nb_arena half = nb_arena_split(&region, plan.shares[NB_SHARE_WINDOWS] / 2);
        nb_window_init(&windows[i], &half);
    }
    assert_true(nb_reporter_init(&reporter));
    nb_sinks_init(
        &reporter.sinks, &region,
        &(struct nb_sinks_setup){&config, &plan, &windows[0], {0}, &reporter.interlude, &heap});
    assert_true(nb_sinks_open(&reporter.sinks, &error) && nb_reporter_start(&reporter, 0));
}

static uint32_t add_samples(struct nb_window *window)
{
    const uint32_t count = pick(200);
    for (uint32_t i = 0; i < count; i++) {
        const struct nb_frame frames[] = {nb_frame_mark(NB_FRAME_ANONYMOUS + pick(2)),
                                          nb_frame_mark(NB_FRAME_ANONYMOUS + pick(3))};
        const struct nb_observation sample = {.service = "service",
                                              .names = {pick(2) ? "a" : "b"},
                                              .cpu = NB_ANY_CPU,
                                              .frames = frames,
                                              .frame_count = 2};
        assert_int_equal(nb_window_add(window, nb_window_place(window, &sample), nb_clock_now_ns()),
                         NB_WINDOW_KEPT);
    }
    return count;
}

static void submit(const struct nb_window *window, enum nb_flush flush, uint64_t taken)
{
    if (pick(2))
        nb_reporter_hurry(&reporter);
    nb_reporter_await(&reporter, NB_NEVER);
    nb_reporter_submit(&reporter, &(struct nb_job){window, flush, .stats.taken = taken});
}

TEST(each_sample_is_reported_once_while_the_next_window_fills)
{
    uint64_t taken = 0;
    assert_true(parse("--serve -o /dev/null.folded --stats-file /dev/null"));
    config.outputs[0].path = "/dev/null";
    start();
    for (uint32_t i = 0; i < WINDOWS; i++) {
        struct nb_window *window = &windows[i % 2];
        nb_window_start(window, nb_clock_now_ns());
        taken += add_samples(window);
        const struct nb_window preview = *window;
        submit(&preview, NB_FLUSH_PREVIEW, taken);
        taken += add_samples(window);
        submit(window, i + 1 == WINDOWS ? NB_FLUSH_LAST : NB_FLUSH_EARLY + pick(2), taken);
    }
    nb_reporter_join(&reporter, -1);
    assert_int_equal(reporter.sinks.job.stats.delivered, taken);
    assert_int_equal(reporter.sinks.viewed, taken);
    assert_int_equal(reporter.sinks.views.lives[0]->trees.of[NB_TYPE_CPU].samples, taken);
    nb_reporter_deinit(&reporter);
}

RUN(T(each_sample_is_reported_once_while_the_next_window_fills))
